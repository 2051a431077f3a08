#pragma once

#include <mutex>
#include <vector>

#include "engine/measure.hpp"

namespace gpudiff {

/// Adds ascending `more` to ascending `bins`.
void merge_bins(std::vector<kernels::bin_count>& bins, std::span<kernels::bin_count const> more);

/// Counts one digit of a tensor's bit patterns; with a `tuned`, of that less the tensor, in F32.
class histogram_measure final : public measure {
 public:
  histogram_measure(tensor const& input, kernels::digit_query const& digits, tensor const* tuned = nullptr)
      : measure{input, tuned}, digits_{digits} {}

  [[nodiscard]] tile_request request() const override {
    return {
        kernels::segment{.kind = kernels::kernel::histogram, .of_difference = inputs().size() == 2, .digits = digits_}};
  }
  void take(finished_tile const& tile, tile_result& result) override;

  /// Ascending. It can be large, so take it away as soon as its item is finished.
  std::vector<kernels::bin_count> found;

 private:
  kernels::digit_query digits_;
  std::mutex mutex_;
};

/// The bit patterns of a tensor of at most `sort_limit` elements, ascending.
class sort_measure final : public measure {
 public:
  sort_measure(tensor const& input, bool quartiles_only) : measure{input}, quartiles_only_{quartiles_only} {}

  [[nodiscard]] tile_request request() const override {
    return {kernels::segment{.kind = kernels::kernel::sort,
                             .quartiles_only = quartiles_only_,
                             .out = {.type = kernels::pattern_type(inputs()[0]->type)}}};
  }
  void take(finished_tile const& tile, tile_result& result) override {
    at_quartiles = result.partial.quartiles;
    if (!at_quartiles.is_given) found.assign(tile.output.begin(), tile.output.end());
  }

  /// With `quartiles_only`, a backend may give these, and then nothing is `found`.
  kernels::quartile_partial at_quartiles{};
  std::vector<std::byte> found;

 private:
  bool quartiles_only_;
};

}  // namespace gpudiff
