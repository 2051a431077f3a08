#pragma once

#include "models/pairing.hpp"

// The experts of a layer may be a matrix each, one stack for each projection as in GGUF, or fused as transformers 5
// holds them: `gate_up_proj` [E, 2F, H], each expert's gate before its up, and `down_proj` [E, H, F].
namespace gpudiff {

bool is_fused_experts(tensor const& entry);

struct expert_matrix {
  /// Plain, as in `layers.0.mlp.experts.3.up_proj.weight`.
  std::string separate_name;
  /// Named as in `model.layers.0.mlp.experts.gate_up_proj[3,up]`.
  tensor view;
};

/// In the order of their bytes.
std::vector<expert_matrix> split_experts(tensor const& fused);

/// Pairs a stack with matrices that should fill it in order. False if they are not of one shape.
/// Pairs go by A's names: one for each matrix, or one for the stack if that is A's and they can be joined as stored.
bool pair_with_stack(pairing& result, std::span<tensor const* const> matrices, tensor const& stack, bool stack_is_a);

/// Pairs the fused experts that are left on either side with separate ones on the other.
void pair_fused_experts(pairing& result);

}  // namespace gpudiff
