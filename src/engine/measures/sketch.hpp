#pragma once

#include "engine/engine.hpp"

namespace gpudiff {

/// A few numbers that stand for a tensor, as a matrix of its first axis by the rest. The sums are linear, so two
/// sketches lie about as far apart as their tensors, however near those are. docs/alignment.md has the method.
struct sketch {
  static constexpr std::size_t least_buckets = 8;

  /// A power of two of them.
  std::vector<float> sums;
  /// The sum of the squares, and that of the squares about the mean, which is zero for a constant tensor.
  double squares = 0, spread = 0;
  /// Such values count as zero.
  bool has_non_finite = false;
  std::optional<hash128> digest{};

  /// Makes it the sketch of the transpose.
  void transpose();
  /// Makes it the sketch that so many buckets, a power of two, would have given.
  void fold_to(std::size_t most_buckets);
};

/// An estimate for two tensors of one shape, or for A and the transpose of B. One may have fewer buckets.
double squared_distance(sketch const& a, sketch const& b, bool is_transposed = false);

/// Less its dimensions of size 1.
shape squeezed(shape dims);

/// Reads real tensors once. `most_buckets` is a power of two, and at most `kernels::sketch_buckets`. A packed weight's
/// digest is that of its values, which the host must then decode, so it is taken only with `digests_packed`.
std::vector<sketch> measure_sketches(engine& runner, std::span<tensor const* const> tensors, std::size_t most_buckets,
                                     bool digests_packed = false);

}  // namespace gpudiff
