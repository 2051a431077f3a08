#include "engine/measures/moments.hpp"

#include <algorithm>
#include <cmath>

namespace gpudiff {
namespace {

/// Moves sums of powers of (x - c) to sums of powers of (x - c - shift), by the binomial theorem.
moments shifted(moments sums, long double first, long double shift) {
  auto const n = static_cast<long double>(sums.finite);
  long double const s = -shift;
  sums.m4 += s * (4 * sums.m3 + s * (6 * sums.m2 + s * (4 * first + s * n)));
  sums.m3 += s * (3 * sums.m2 + s * (3 * first + s * n));
  sums.m2 += s * (2 * first + s * n);
  return sums;
}

}  // namespace

void moments::merge(moments const& other) {
  if (finite + nan + inf == 0) {
    *this = other;
    return;
  }
  nan += other.nan;
  inf += other.inf;
  zeros += other.zeros;
  if (other.finite == 0) return;
  min = finite == 0 ? other.min : std::min(min, other.min);
  max = finite == 0 ? other.max : std::max(max, other.max);
  long double const share = static_cast<long double>(other.finite) / static_cast<long double>(finite + other.finite);
  long double const joint_mean = mean + (other.mean - mean) * share;
  moments const mine = shifted(*this, 0, joint_mean - mean);
  moments const theirs = shifted(other, 0, joint_mean - other.mean);
  finite += other.finite;
  mean = joint_mean;
  m2 = mine.m2 + theirs.m2;
  m3 = mine.m3 + theirs.m3;
  m4 = mine.m4 + theirs.m4;
}

double moments::rms() const {
  return finite == 0 ? 0 : static_cast<double>(std::sqrt(m2 / static_cast<long double>(finite) + mean * mean));
}

moments moments_of_tile(kernels::moments_partial const& tile) {
  moments result{.finite = tile.finite, .nan = tile.nan, .inf = tile.inf, .zeros = tile.zeros};
  if (tile.finite == 0) return result;
  // Adding zero turns -0 into 0: which of the two a minimum returns differs between instruction sets.
  result.min = tile.min + 0.0;
  result.max = tile.max + 0.0;
  long double const unit = 1.0L / tile.scale;
  long double const first = tile.sums[0] * unit;
  result.m2 = tile.sums[1] * unit * unit;
  result.m3 = tile.sums[2] * unit * unit * unit;
  result.m4 = tile.sums[3] * unit * unit * unit * unit;
  result.mean = tile.pivot + first / tile.finite;
  return shifted(result, first, first / tile.finite);
}

void moments_measure::fold(tile_result const& tile) { found.merge(moments_of_tile(tile.partial.moments)); }

}  // namespace gpudiff
