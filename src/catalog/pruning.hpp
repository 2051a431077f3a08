#pragma once

#include <span>
#include <string>
#include <vector>

#include "catalog/recognise.hpp"

namespace gpudiff {

/// What pruning does to a model, and what it saves.
struct pruning {
  std::vector<tensor const*> kept;
  std::vector<tensor const*> removed;
  std::uint64_t junk_bytes = 0;
  std::uint64_t ema_bytes = 0;
  std::uint64_t precision_bytes = 0;
  /// Why it might destroy the model. Empty if it is safe.
  std::vector<std::string> objections;
};

/// Of a model of unknown architecture, only the moving average goes.
pruning plan_pruning(recognition const& found, std::span<tensor const* const> tensors, bool keep_ema);

inline bool is_wider_than_half(dtype type) { return type == dtype::f32 || type == dtype::f64; }

}  // namespace gpudiff
