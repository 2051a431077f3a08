#pragma once

#include <deque>
#include <map>
#include <span>
#include "formats/checkpoint.hpp"

namespace gpudiff::adapters {

/// For each expert's module, the name of mlx-lm's stack and its place there.
using places_in_stacks = std::map<std::string, std::pair<std::string, std::uint64_t>>;

bool is_mlx_factor(tensor const* entry);
std::uint64_t bytes_beside_mlx_factors(std::span<tensor const* const> tensors);

/// An adapter of mlx-lm as PEFT would have saved it: with its names, with the factors turned round, and with a module
/// for each expert. The tensors are added to `views`.
std::vector<tensor const*> as_peft_tensors(std::span<tensor const* const> tensors, std::deque<tensor>& views,
                                           places_in_stacks& stacks);

}  // namespace gpudiff::adapters
