#pragma once

#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Counts a value where it is below a range, and returns whether it lies in one.
GPUDIFF_SHARED bool count_for_brackets(float x, bracket_set const& ranges, brackets_partial& counts) {
  bool is_inside = false;
  GPUDIFF_UNROLL
  for (u32 k = 0; k < 3; ++k) {
    counts.below[k] += x < ranges.low[k] ? 1 : 0;
    is_inside = is_inside || (x >= ranges.low[k] && x <= ranges.high[k]);
  }
  return is_inside;
}

}  // namespace gpudiff::kernels
