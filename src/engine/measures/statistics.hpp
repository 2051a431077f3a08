#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "engine/engine.hpp"

namespace gpudiff {

constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

/// Of a tensor's finite values, as NumPy and SciPy define them by default.
struct statistics {
  std::uint64_t nan = 0, inf = 0, zeros = 0;
  double mean = undefined, std_dev = undefined, variance = undefined, skewness = undefined, kurtosis = undefined;
  double min = undefined, lower_quartile = undefined, median = undefined, upper_quartile = undefined, max = undefined;
  /// The shape from `min` to `max`, in percent of the tallest bar, for a picture. Wide values count by their top 16
  /// bits.
  std::array<std::uint8_t, 24> bars{};
};

/// Measures real tensors exactly. Types of up to 16 bits and small tensors are read once, and so are most cached ones
/// of F32 or a block type. Other ones of 32 bits are read twice, and those of 64 bits four times. `further` is empty,
/// or has a measure for each tensor's first read.
std::vector<statistics> measure_statistics(engine& runner, std::span<tensor const* const> tensors,
                                           bool with_bars = false,
                                           std::span<std::unique_ptr<measure> const> further = {});

}  // namespace gpudiff
