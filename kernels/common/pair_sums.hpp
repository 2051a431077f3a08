#pragma once

#include <cmath>

#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

GPUDIFF_SHARED bool same_or_both_nan(double a, double b) { return a == b || (is_nan(a) && is_nan(b)); }

GPUDIFF_SHARED double modulus(double real, double imaginary) {
  return imaginary == 0 ? magnitude(real) : sqrt(real * real + imaginary * imaginary);
}

struct pair_accumulator {
  pair_partial sums{};

  GPUDIFF_SHARED void add(number const& a, number const& b, tolerance const& allowed) {
    if (!is_finite(a.real) || !is_finite(b.real) || !is_finite(a.imaginary) || !is_finite(b.imaginary)) {
      ++sums.non_finite;
      if (same_or_both_nan(a.real, b.real) && same_or_both_nan(a.imaginary, b.imaginary)) return;
      ++sums.changed;
      ++sums.unequal;
      ++sums.unequal_non_finite;
      return;
    }
    double const distance = modulus((b.real - a.real) + (b.residue - a.residue), b.imaginary - a.imaginary);
    sums.changed += distance > allowed.absolute + allowed.relative * modulus(a.real, a.imaginary) ? 1 : 0;
    sums.unequal += distance > 0 ? 1 : 0;
    sums.max_abs = distance > sums.max_abs ? distance : sums.max_abs;
    sums.sum_abs += distance;
    sums.sum_dd += distance * distance;
    sums.sum_aa += a.real * a.real + a.imaginary * a.imaginary;
    sums.sum_bb += b.real * b.real + b.imaginary * b.imaginary;
    sums.sum_ab += a.real * b.real + a.imaginary * b.imaginary;
  }

  GPUDIFF_SHARED void merge(pair_accumulator const& other) {
    sums.changed += other.sums.changed;
    sums.non_finite += other.sums.non_finite;
    sums.unequal += other.sums.unequal;
    sums.unequal_non_finite += other.sums.unequal_non_finite;
    sums.max_abs = other.sums.max_abs > sums.max_abs ? other.sums.max_abs : sums.max_abs;
    sums.sum_abs += other.sums.sum_abs;
    sums.sum_dd += other.sums.sum_dd;
    sums.sum_aa += other.sums.sum_aa;
    sums.sum_bb += other.sums.sum_bb;
    sums.sum_ab += other.sums.sum_ab;
  }
};

GPUDIFF_SHARED void merge_pieces(piece_sums& sums, piece_sums const& other) {
  sums = {sums.dd + other.dd,
          sums.aa + other.aa,
          sums.bb + other.bb,
          other.largest_a > sums.largest_a ? other.largest_a : sums.largest_a,
          other.largest_b > sums.largest_b ? other.largest_b : sums.largest_b,
          sums.strays + other.strays};
}

/// For counting `piece_sums::strays`.
struct stray_limits {
  float distance, size;
};

GPUDIFF_SHARED stray_limits limits_of_piece(piece_sums const& sums, tolerance const& allowed) {
  float const largest = sums.largest_a > sums.largest_b ? sums.largest_a : sums.largest_b;
  float const step = static_cast<float>(allowed.relative) * largest;
  return {static_cast<float>(allowed.absolute) + step, largest - 2 * step};
}

/// Of `size` values from `first`. It starts at the `turn`th, so that a GPU's threads use different memory banks.
GPUDIFF_SHARED piece_sums sums_of_piece(elements a, elements b, u32 first, u32 size, tolerance const& allowed,
                                        u32 turn = 0) {
  piece_sums sums;
  for (u32 i = turn % size, left = size; left != 0; --left, i = i + 1 == size ? 0 : i + 1) {
    auto const x = static_cast<float>(a.real(first + i));
    auto const y = static_cast<float>(b.real(first + i));
    if (is_finite(x) && is_finite(y))
      merge_pieces(sums, {(y - x) * (y - x), x * x, y * y, x < 0 ? -x : x, y < 0 ? -y : y});
  }
  if (allowed.relative == 0) return sums;
  stray_limits const limits = limits_of_piece(sums, allowed);
  for (u32 i = turn % size, left = size; left != 0; --left, i = i + 1 == size ? 0 : i + 1) {
    auto const x = static_cast<float>(a.real(first + i));
    auto const y = static_cast<float>(b.real(first + i));
    if (fabsf(y - x) > limits.distance && fabsf(x) <= limits.size && fabsf(y) <= limits.size) ++sums.strays;
  }
  return sums;
}

}  // namespace gpudiff::kernels
