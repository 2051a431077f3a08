#pragma once

#include "engine/measures/sketch.hpp"

namespace gpudiff::content {

/// Two tensors, by their places in two lists, of which each is the other's nearest.
struct proposal {
  std::size_t a, b;
  /// It is B's transpose that is near.
  bool is_transposed;
  /// Their distance over the root of their spreads: 0 if they are equal, and about 1 if they are unrelated. A cosine
  /// would not do, since the norms of any two models are all near 1.
  double unlikeness;
  /// The next lowest that either has.
  double rival;
};

/// Among tensors of one shape. For many, only those are compared whose sketches agree in some of their signs.
std::vector<proposal> nearest_pairs(std::span<sketch const* const> a, std::span<sketch const* const> b, bool is_square);

}  // namespace gpudiff::content
