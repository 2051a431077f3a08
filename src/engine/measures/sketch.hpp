#pragma once

#include "engine/engine.hpp"

namespace gpudiff {

/// A few numbers that stand for a tensor, as a matrix of its first axis by the rest. The sums are linear, so two
/// sketches lie about as far apart as their tensors, however near those are. docs/alignment.md has the method.
struct sketch {
  std::vector<float> sums;
  /// The sum of the squares about the mean. Zero for a constant tensor.
  double spread = 0;
  /// Of the stored bytes, for a tensor that is not packed.
  std::optional<hash128> digest{};

  /// Makes it the sketch of the transpose.
  void transpose();
};

/// Less its dimensions of size 1.
shape squeezed(shape dims);

/// Reads real tensors once. `buckets` is a power of two, and at most `kernels::sketch_buckets`.
std::vector<sketch> measure_sketches(engine& runner, std::span<tensor const* const> tensors, std::size_t buckets);

}  // namespace gpudiff
