#pragma once

#include "models/pairing.hpp"

// The larger rules of `pair_models`. Each pairs what it can of what is left.
namespace gpudiff {

/// Notes how the names of a pair with one plain name differ.
void note_spellings(pairing& result, tensor_pair const& pair);

/// Pairs what is left of a Hugging Face model with what is left of a GGUF, doing to the first what the converter did.
/// For an architecture that components/names.json lacks, it only adds a warning.
void pair_with_gguf(pairing& result, object const& gguf_metadata, bool gguf_is_a, bool a_keeps_its_order);

/// Pairs a tensor that one side has alone with the one that the other side uses in its place.
void pair_tied(pairing& result, tensor const& lone, tensor const& shared, bool lone_is_a);

/// Pairs the fused weights of Megatron, vLLM and SGLang with separate ones, under the separate ones' names.
void pair_fusions(pairing& result, checkpoint const& a, checkpoint const& b, bool may_split_a);

/// Its plain name, with Mixtral's words as transformers renames them when it fuses.
std::string moe_name(tensor const& entry);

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

/// For inputs with no name in common. If one prefix puts every name of one among the names of the other, which holds
/// more, they are paired so. If several do, it only adds a warning.
void pair_component(pairing& result, checkpoint const& a, checkpoint const& b);

}  // namespace gpudiff
