#pragma once

#include "engine/measure.hpp"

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

class engine;

/// Reads both, unless they are one. Two NaNs are equal.
bool have_equal_values(engine& runner, tensor const& a, tensor const& b);

class difference_measure final : public measure {
 public:
  /// A value has `changed` if it is further from its partner than is `allowed`.
  difference_measure(tensor const& a, tensor const& b, kernels::tolerance allowed = {})
      : measure{a, &b}, found{a.count()}, allowed_{allowed} {}

  [[nodiscard]] tile_request request() const override {
    tile_request asked;  // Filled in place, since a diff asks once for each of its tensors.
    kernels::segment& work = asked.kernel.emplace();
    work.kind = kernels::kernel::pair_sums;
    work.allowed = allowed_;
    return asked;
  }
  void fold(tile_result const& tile) override { found.merge({0, tile.partial.pair}); }

  difference found;

 private:
  kernels::tolerance allowed_;
};

}  // namespace gpudiff
