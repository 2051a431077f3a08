#pragma once

#include "engine/measure.hpp"
#include "kernels/common/elements.hpp"
#include "kernels/common/sigmoid_sum.hpp"

namespace gpudiff {

/// The sum behind a fingerprint's codes. docs/ops.md defines it.
class sigmoid_measure final : public measure {
 public:
  using measure::measure;

  /// The counts of a 16-bit float's patterns, which `stats` may want of the same tile, give the sum for less.
  [[nodiscard]] tile_request request() const override {
    tile_request asked{kernels::segment{.kind = kernels::kernel::sigmoid_sum}};
    if (inputs()[0]->type == dtype::bf16 || inputs()[0]->type == dtype::f16)
      asked.substitute = kernels::segment{.kind = kernels::kernel::histogram};
    return asked;
  }

  void take(finished_tile const& tile, tile_result& result) override {
    if (tile.work->kind != kernels::kernel::histogram) return;
    kernels::i32 const* const table = kernels::sigmoid_table();
    result.partial = {.sigmoid = {}};
    for (auto const& [pattern, count] : tile.bins) {
      kernels::sigmoid_accumulator one;
      one.add(kernels::real_value(tile.work->a.type, pattern), table);
      result.partial.sigmoid.sum += one.sums.sum * static_cast<std::int64_t>(count);
      result.partial.sigmoid.nan += one.sums.nan * count;
    }
  }

  void fold(tile_result const& tile) override {
    found = {found.sum + tile.partial.sigmoid.sum, found.nan + tile.partial.sigmoid.nan};
  }

  kernels::sigmoid_partial found{};
};

}  // namespace gpudiff
