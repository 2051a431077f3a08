#pragma once

#include "kernels/common/floats.hpp"
#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Every term is a multiple of this, so terms are summed as integers, in any order.
constexpr double sigmoid_unit = 0x1p-25;

/// For each F16 pattern, 1 / (1 + exp(-x)) - 0.5 in `sigmoid_unit`s, and 0 for NaN. Host memory.
///
/// Each step is rounded to F32, as torch rounds it. The exact sigmoid would miss published fingerprint codes.
i32 const* sigmoid_table();

struct sigmoid_accumulator {
  sigmoid_partial sums{};

  GPUDIFF_SHARED void add(double x, i32 const* table) {
    sums.nan += is_nan(x) ? 1 : 0;
    sums.sum += table[f16_format::encode(static_cast<float>(x))];
  }

  GPUDIFF_SHARED void merge(sigmoid_accumulator const& other) {
    sums.sum += other.sums.sum;
    sums.nan += other.sums.nan;
  }
};

}  // namespace gpudiff::kernels
