#pragma once

#include "kernels/common/floats.hpp"
#include "kernels/common/segment.hpp"

// What a merge must know of a pair of tensors before it can combine them.
namespace gpudiff::kernels {

/// Element `i` is added to sum `i % survey_lanes`, and those are then added in order. Every backend does just this.
constexpr u32 survey_lanes = 256;

/// MurmurHash3's finaliser.
constexpr u32 scramble_factors[2] = {0x85EBCA6B, 0xC2B2AE35};
GPUDIFF_SHARED u32 scrambled(u32 x) {
  constexpr u32 first = scramble_factors[0];
  constexpr u32 second = scramble_factors[1];
  x = (x ^ x >> 16) * first;
  x = (x ^ x >> 13) * second;
  return x ^ x >> 16;
}

/// As the transform kernel subtracts, which is what a histogram of differences counts.
GPUDIFF_SHARED float single_difference(double base, double x) {
  return static_cast<float>(x) - static_cast<float>(base);
}

/// One or zero. A factor, so that a NaN that is dropped still shows.
GPUDIFF_SHARED double share_kept(delta_filter const& filter, double base, double x, u32 index) {
  if (filter.kind == thinning::by_magnitude) {
    u32 const size = magnitude_bits(single_difference(base, x));
    return size > filter.threshold || (size == filter.threshold && index < filter.ties_end) ? 1 : 0;
  }
  if (filter.kind == thinning::none) return 1;
  return scrambled(scrambled(index ^ filter.keys[0]) ^ filter.keys[1]) >> 1 < filter.threshold ? 1 : 0;
}

GPUDIFF_SHARED void add_to_survey(survey_partial& lane, delta_filter const& filter, double a, double b, u32 index) {
  if (filter.kind == thinning::none) {
    lane.sums[0] += a * a;
    lane.sums[1] += b * b;
    lane.sums[2] += a * b;
  } else {
    lane.sums[0] += magnitude(b - a);
    lane.sums[1] += magnitude(b - a) * share_kept(filter, a, b, index);
  }
}

}  // namespace gpudiff::kernels
