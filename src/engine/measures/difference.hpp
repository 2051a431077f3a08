#pragma once

#include <cstdint>

#include "kernels/common/segment.hpp"

namespace gpudiff {

/// How far b is from a, for one pair of tensors or for many. A figure that is undefined is NaN.
struct difference {
  std::uint64_t count = 0;
  kernels::pair_partial sums{};

  void merge(difference const& other);

  [[nodiscard]] double max_abs() const;
  [[nodiscard]] double mean_abs() const;
  [[nodiscard]] double rmse() const;
  [[nodiscard]] double l2() const;
  [[nodiscard]] double rel_l2() const;
  [[nodiscard]] double cosine() const;
};

}  // namespace gpudiff
