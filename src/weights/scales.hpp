#pragma once

#include <string>
#include <vector>

#include "weights/packed_matrix.hpp"

namespace gpudiff {

/// A scale of a quantized model's inputs or caches, or a marker of its format. It is no part of any weight.
bool is_activation_scale(std::string const& name);

/// It only tells a loader that the weights are packed, and is wrong beside decoded ones.
bool is_packing_marker(std::string const& name);

/// A factor of other numbers, whose rounding would shift them all one way: any scale, or a LoRA's alpha.
bool is_scale(tensor_header const& entry);

namespace weights {

/// How `scales` cover a weight: one for all, one for each row or matrix, or a grid of boxes. Throws if they do not.
/// A box's sides are among `declared_sizes`, if there are any, or else follow from the shapes.
scale_grid grid_of(shape const& weight, tensor_header const& scales,
                   std::vector<std::uint64_t> const& declared_sizes = {});

/// The relative L2 error of bell-shaped weights as integers of `bits`, scaled to the largest of each box.
double integer_error(std::uint32_t bits, scale_grid const& grid);

/// Likewise for floats, whose error hardly depends on the box.
constexpr double e4m3_error = 0.027, e5m2_error = 0.053, nvfp4_error = 0.095, mxfp4_error = 0.115;

}  // namespace weights
}  // namespace gpudiff
