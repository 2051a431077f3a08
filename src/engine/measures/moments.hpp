#pragma once

#include <cstdint>

#include "kernels/common/segment.hpp"

namespace gpudiff {

/// Counts, extremes and central moments of a tensor's finite values.
/// The sums are long double for its range: the fourth power of an F64 value does not fit a double.
struct moments {
  std::uint64_t finite = 0, nan = 0, inf = 0, zeros = 0;
  double min = 0, max = 0;
  long double mean = 0;
  long double m2 = 0, m3 = 0, m4 = 0;  ///< sums of powers of the distance from the mean

  void merge(moments const& other);
  /// The root of the mean square, or 0 if no value is finite.
  [[nodiscard]] double rms() const;
};

moments moments_of_tile(kernels::moments_partial const& tile);

}  // namespace gpudiff
