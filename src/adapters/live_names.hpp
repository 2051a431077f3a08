#pragma once

#include "adapters/write.hpp"

namespace gpudiff::adapters {

/// Gives a module the live name of its layer, and turns it as PEFT has that kind of layer. One that the base lacks
/// stays as it is. Throws if the loader makes other tensors of its matrix.
void settle_by_loader(lora_module& module, live_model const& live);

/// One module for a stack of experts, from the factors of each one's matrix as it is stored. Lower ranks are padded.
low_rank stacked_factors(std::span<low_rank const> experts, bool is_transposed);

/// Where PEFT keeps its factors: a parameter's lie in its module, inside a wrapper for each later one that has a LoRA.
std::string peft_place_of(lora_module const& module, std::set<std::string> const& all_paths, live_model const* live);

}  // namespace gpudiff::adapters
