#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/plan.hpp"

namespace gpudiff {

/// The first quartile, the median and the third, interpolated linearly as NumPy does.
using quartiles = std::array<double, 3>;

struct value_count {
  double value;
  std::uint64_t count;
};

/// Turns bit patterns in ascending order into the finite values, in ascending order. The rest are counted.
struct value_list {
  std::vector<value_count> finite;
  std::uint64_t finite_count = 0, nan = 0, inf = 0;
};
value_list values_of_bins(dtype type, std::span<kernels::bin_count const> bins);
value_list values_of_sorted(dtype type, byte_view patterns);

/// From the values at each `quartile_rank`.
quartiles quartiles_between(std::span<float const, kernels::max_prefixes> at_ranks, std::uint64_t count);
/// For a list that is not empty.
quartiles quartiles_of(value_list const& values);
/// For ascending patterns that are all finite, and not none. It decodes only six of them.
quartiles quartiles_of_sorted(dtype type, byte_view patterns);

/// Finds exact quartiles of 32- and 64-bit values in constant memory. Each pass over the tensor counts 16 more bits of
/// the patterns around the wanted ranks.
class radix_select {
 public:
  explicit radix_select(dtype type);

  /// What the next pass must count.
  [[nodiscard]] kernels::digit_query query() const { return query_; }
  /// Takes that pass's counts. `finite` is the number of finite values, at least one.
  void narrow(std::span<kernels::bin_count const> bins, std::uint64_t finite);

  [[nodiscard]] bool is_done() const { return done_; }
  [[nodiscard]] quartiles result() const;

 private:
  struct target {
    std::uint64_t prefix = 0;  ///< the bits found so far
    std::uint64_t rank = 0;    ///< among the values with that prefix
  };

  void narrow_target(target& wanted, std::span<kernels::bin_count const> bins) const;

  dtype type_;
  std::uint64_t finite_ = 0;
  kernels::digit_query query_;
  std::array<target, kernels::max_prefixes> targets_;
  bool done_ = false;
};

}  // namespace gpudiff
