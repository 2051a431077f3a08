#pragma once

#include "audit/rules/figures.hpp"

// What a tensor is for, as far as its name and shape tell.
namespace gpudiff::audit {

/// Running statistics, scales and counters follow the data, not the optimizer, and may jump.
bool is_volatile(tensor_figures const& t);

bool is_average(tensor_figures const& t);

/// The positions of the tensors that stand for the whole model: its matrices, without their averages if it has others.
std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors);

}  // namespace gpudiff::audit
