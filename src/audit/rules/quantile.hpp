#pragma once

#include <algorithm>
#include <vector>

namespace gpudiff::audit {

/// Rounds down: of two tensors, the damaged one must not set the standard.
inline double quantile(std::vector<double> values, double share, double if_empty) {
  if (values.empty()) return if_empty;
  auto const place = values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

}  // namespace gpudiff::audit
