#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/value.hpp"

namespace gpudiff {

/// How far the figure `key` of a report's `record` may differ between backends and CPU targets. Only sums may.
inline double tolerance_of(value const& record, std::string_view key) {
  auto const size = [&](std::string_view name) { return std::abs(record[name].if_number().value_or(0)); };
  if (key == "skewness" || key == "kurtosis" || key == "cosine") return 1e-9;
  // A mean can cancel to almost nothing, while its rounding errors keep the size of the values.
  if (key == "mean") return 1e-9 * std::max(size("min"), size("max"));
  for (char const* sum :
       {"std_dev", "variance", "mean_abs", "rmse", "l2", "rel_l2", "moved", "energy", "left_out_energy"}) {
    if (key == sum) return 1e-9 * size(key);
  }
  return 0;
}

}  // namespace gpudiff
