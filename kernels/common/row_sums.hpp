#pragma once

#include "kernels/common/pair_sums.hpp"

namespace gpudiff::kernels {

GPUDIFF_SHARED void merge_rows(row_sums& sums, row_sums const& other) {
  sums = {sums.dd + other.dd, sums.aa + other.aa, sums.bb + other.bb, sums.has_changed | other.has_changed,
          sums.has_non_finite | other.has_non_finite};
}

struct rows_accumulator {
  rows_partial tile{};

  GPUDIFF_SHARED void add_peak(double size, u32 position) {
    if (size < tile.peak || (size == tile.peak && position >= tile.peak_position)) return;
    tile.peak = size;
    tile.peak_position = position;
  }

  GPUDIFF_SHARED void merge(rows_accumulator const& other) {
    add_peak(other.tile.peak, other.tile.peak_position);
    tile.changed += other.tile.changed;
    tile.non_finite += other.tile.non_finite;
  }
};

/// Of the values from `first` up to `end`. `offset` is the position in the tile of the first of `a` and `b`.
GPUDIFF_SHARED row_sums sums_of_row(elements a, elements b, u32 first, u32 end, tolerance const& allowed,
                                    rows_accumulator& rows, u32 offset = 0) {
  pair_accumulator total;
  for (u32 i = first; i < end; ++i) {
    double const before = total.sums.max_abs;
    total.add(a.exact(i), b.exact(i), allowed);
    if (total.sums.max_abs > before) rows.add_peak(total.sums.max_abs, offset + i);
  }
  rows.tile.changed += static_cast<u32>(total.sums.changed);
  rows.tile.non_finite += total.sums.non_finite;
  return {total.sums.sum_dd, total.sums.sum_aa, total.sums.sum_bb, total.sums.changed != 0 ? 1U : 0U,
          total.sums.non_finite != 0 ? 1U : 0U};
}

/// Where the row that holds place `index` ends, among `count` values that begin at position `start` of their tensor.
GPUDIFF_SHARED u32 end_of_row(u64 start, u32 index, u32 count, u64 row_length) {
  u64 const left = row_length - (start + index) % row_length;
  return left < count - index ? index + static_cast<u32>(left) : count;
}

}  // namespace gpudiff::kernels
