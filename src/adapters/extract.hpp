#pragma once

#include "adapters/factorise.hpp"
#include "engine/engine.hpp"
#include "models/pairing.hpp"

namespace gpudiff::adapters {

struct rank_rule {
  std::uint64_t most;
  /// The share of the squared norm that is enough.
  std::optional<double> energy;
};

struct approximation {
  /// Of rank zero where nothing changed.
  low_rank factors;
  /// Squared norms: of the whole difference, and of what the factors keep of it.
  double whole = 0;
  double kept = 0;
};

/// Keeps the leading factors, of a matrix whose squared norm is `whole`.
approximation truncate(ordered_factors const& ordered, double whole, rank_rule const& rule);

/// Approximates each b - a by a randomised SVD, with the same bytes on every backend, thread count and budget. All
/// threads together hold at most `budget` bytes of differences, and read a larger one again for each pass.
std::vector<approximation> extract(engine& runner, std::span<tensor_pair const> pairs, rank_rule const& rule,
                                   std::uint64_t budget = 256 << 20);

}  // namespace gpudiff::adapters
