#pragma once

#include <string_view>

#include "rules/figures.hpp"

// What a tensor is for, as far as its name and shape tell.
namespace gpudiff::audit {

/// Running statistics, scales and counters follow the data, not the optimizer, and may jump.
bool is_volatile(tensor_figures const& t);

/// Whether the name is that of a moving average of the weights, such as `model_ema.head.weight`.
bool is_average(std::string_view name);

/// The positions of the tensors that stand for the whole model: its matrices, without their averages if it has others.
std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors);

}  // namespace gpudiff::audit
