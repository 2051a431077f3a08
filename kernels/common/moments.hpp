#pragma once

#include "kernels/common/floats.hpp"
#include "kernels/common/segment.hpp"

// Moments take two passes over a tile: the first finds its extent, the second sums powers around its middle.
namespace gpudiff::kernels {

struct extent {
  u32 finite = 0, nan = 0, inf = 0, zeros = 0;
  double min = 1.7976931348623157e308;
  double max = -1.7976931348623157e308;
  double sum_over_tile = 0;  ///< each term divided by the tile size, so that it cannot overflow

  GPUDIFF_SHARED void add(double x) {
    if (!is_finite(x)) {
      ++(is_nan(x) ? nan : inf);
      return;
    }
    ++finite;
    zeros += x == 0 ? 1 : 0;
    min = x < min ? x : min;
    max = x > max ? x : max;
    sum_over_tile += x * (1.0 / tile_elements);
  }

  GPUDIFF_SHARED void merge(extent const& other) {
    finite += other.finite;
    nan += other.nan;
    inf += other.inf;
    zeros += other.zeros;
    min = other.min < min ? other.min : min;
    max = other.max > max ? other.max : max;
    sum_over_tile += other.sum_over_tile;
  }

  [[nodiscard]] GPUDIFF_SHARED double pivot() const {
    if (finite == 0) return 0;
    double const mean = sum_over_tile / finite * tile_elements;
    return mean < min ? min : mean > max ? max : mean;
  }

  /// About 1 / the largest magnitude where that is outside F32's range, else 1.
  [[nodiscard]] GPUDIFF_SHARED double scale() const {
    u64 const exponent = magnitude_bits(-min > max ? min : max) >> 52;
    if (finite == 0 || (exponent > 1023 - 150 && exponent < 1023 + 128)) return 1;
    return same_bits<double>((exponent > 2044 ? 2 : 2046 - exponent) << 52);
  }
};

struct power_sums {
  double sums[4] = {};

  GPUDIFF_SHARED void add(double x, double pivot, double scale) {
    if (!is_finite(x)) return;
    double const d = x * scale - pivot * scale;
    double const dd = d * d;
    sums[0] += d;
    sums[1] += dd;
    sums[2] += dd * d;
    sums[3] += dd * dd;
  }

  GPUDIFF_SHARED void merge(power_sums const& other) {
    for (u32 k = 0; k < 4; ++k) sums[k] += other.sums[k];
  }
};

GPUDIFF_SHARED moments_partial moments_of(extent const& e, power_sums const& p) {
  return {e.finite,  e.nan,     e.inf,
          e.zeros,   e.min,     e.max,
          e.pivot(), e.scale(), {p.sums[0], p.sums[1], p.sums[2], p.sums[3]}};
}

}  // namespace gpudiff::kernels
