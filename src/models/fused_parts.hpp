#pragma once

#include <tuple>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Consecutive values of a tensor.
struct tensor_run {
  std::uint64_t first;
  shape dims;

  bool operator<(tensor_run const& other) const { return std::tie(first, dims) < std::tie(other.first, other.dims); }
};

/// What another framework may hold as tensors of their own: experts, a gate and an up projection, or queries, keys and
/// values. Each usual way to divide those three is listed. Empty unless it is fused.
std::vector<tensor_run> fused_parts_of(tensor const& entry, checkpoint const& index);

}  // namespace gpudiff
