#pragma once

#include <algorithm>
#include <vector>

#include "kernels/common/combine.hpp"

namespace gpudiff {

/// Which of a whole tensor's differences from a base count.
struct tensor_filter {
  kernels::thinning kind = kernels::thinning::none;
  std::uint32_t threshold = 0;
  /// Magnitudes at the cut are kept before this position.
  std::uint64_t ties_end = UINT64_MAX;
  std::uint64_t key = 0;

  /// Users rely on the masks that a seed gives: docs/merging.md defines them.
  [[nodiscard]] kernels::delta_filter of_tile(std::uint64_t tile) const {
    std::uint64_t const start = std::min(ties_end, tile * kernels::tile_elements);
    // SplitMix64.
    std::uint64_t mixed = key + (tile + 1) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    mixed ^= mixed >> 31;
    return {kind,
            threshold,
            static_cast<std::uint32_t>(std::min<std::uint64_t>(ties_end - start, kernels::tile_elements)),
            {static_cast<std::uint32_t>(mixed), static_cast<std::uint32_t>(mixed >> 32)}};
  }
};

struct weighted_input {
  double weight = 1;
  tensor_filter filter{};
};

/// How one tensor is made of any number.
struct combination {
  kernels::combine_rule rule;
  /// A base's is not used.
  std::vector<weighted_input> inputs;
};

}  // namespace gpudiff
