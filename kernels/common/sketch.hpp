#pragma once

#include "kernels/common/survey.hpp"

// The value at row r and column c goes to bucket (c - r) mod 1024, with a sign that is the same for (c, r). So a
// transpose reverses the buckets. Each bucket adds its values in their order, which gives the same bits everywhere.
namespace gpudiff::kernels {

constexpr u32 sketch_seed = 0x9E3779B9;

GPUDIFF_SHARED u32 sketch_key(u64 index) { return scrambled(static_cast<u32>(index) + sketch_seed) | 1U; }

/// A value that is not finite counts as zero.
GPUDIFF_SHARED double sketch_term(double x, u32 row_key, u64 column) {
  if (!is_finite(x)) return 0;
  return (row_key * sketch_key(column)) >> 31U != 0 ? -x : x;
}

GPUDIFF_SHARED u32 sketch_bucket(u64 row, u64 column) { return static_cast<u32>((column - row) % sketch_buckets); }

struct sketch_accumulator {
  sketch_partial sums{};

  GPUDIFF_SHARED void add(double x) {
    if (!is_finite(x)) {
      ++sums.non_finite;
      return;
    }
    sums.sum += x;
    sums.squares += x * x;
  }

  GPUDIFF_SHARED void merge(sketch_accumulator const& other) {
    sums.sum += other.sums.sum;
    sums.squares += other.sums.squares;
    sums.non_finite += other.sums.non_finite;
  }
};

}  // namespace gpudiff::kernels
