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
      sums.changed += same_or_both_nan(a.real, b.real) && same_or_both_nan(a.imaginary, b.imaginary) ? 0 : 1;
      return;
    }
    double const distance = modulus((b.real - a.real) + (b.residue - a.residue), b.imaginary - a.imaginary);
    sums.changed += distance > allowed.absolute + allowed.relative * modulus(a.real, a.imaginary) ? 1 : 0;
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
    sums.max_abs = other.sums.max_abs > sums.max_abs ? other.sums.max_abs : sums.max_abs;
    sums.sum_abs += other.sums.sum_abs;
    sums.sum_dd += other.sums.sum_dd;
    sums.sum_aa += other.sums.sum_aa;
    sums.sum_bb += other.sums.sum_bb;
    sums.sum_ab += other.sums.sum_ab;
  }
};

}  // namespace gpudiff::kernels
