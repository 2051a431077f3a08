#pragma once

#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

constexpr u32 no_bin = ~u32{0};

/// The bin that `pattern` counts in, or `no_bin`.
GPUDIFF_SHARED u32 bin_of(u64 pattern, digit_query const& query) {
  u64 const shifted = pattern >> query.shift;
  auto const digit = static_cast<u32>(shifted & (table_bins - 1));
  if (query.prefix_count == 0) return digit;
  for (u32 table = 0; table < query.prefix_count; ++table) {
    if (shifted >> digit_bits == query.prefixes[table]) return table * table_bins + digit;
  }
  return no_bin;
}

}  // namespace gpudiff::kernels
