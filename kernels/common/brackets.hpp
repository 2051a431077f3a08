#pragma once

#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// The upper half of a value's bits, changed so that it grows with the value. A vector holds twice as many as of
/// values.
GPUDIFF_SHARED std::int16_t coarse_key(float x) {
  i32 const upper = same_bits<i32>(x) >> 16;
  return static_cast<std::int16_t>(upper < 0 ? upper ^ 0x7FFF : upper);
}

/// Counts a value where it is below a range, and returns whether it lies in one.
GPUDIFF_SHARED bool count_for_brackets(float x, bracket_set const& ranges, brackets_partial& counts) {
  std::int16_t const key = coarse_key(x);
  bool is_inside = false;
  GPUDIFF_UNROLL
  for (u32 k = 0; k < 3; ++k) {
    counts.below[k] += key < ranges.low[k] ? 1 : 0;
    is_inside = is_inside || (key >= ranges.low[k] && key < ranges.end[k]);
  }
  return is_inside;
}

}  // namespace gpudiff::kernels
