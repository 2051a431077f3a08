#pragma once

#include "engine/measure.hpp"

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

class moments_measure final : public measure {
 public:
  /// With `sizes_only`, which is cheaper, only the counts, the extremes and `rms` mean anything.
  explicit moments_measure(tensor const& input, bool sizes_only = false) : measure{input}, sizes_only_{sizes_only} {}

  [[nodiscard]] tile_request request() const override {
    return {kernels::segment{.kind = kernels::kernel::moments, .sizes_only = sizes_only_}};
  }
  void fold(tile_result const& tile) override;

  moments found;

 private:
  bool sizes_only_;
};

}  // namespace gpudiff
