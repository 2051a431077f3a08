#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// A base with an adapter baked in, as `apply` would write it.
struct expected_merge {
  model base;
  model adapter;
  std::optional<baked_model> baked{};
  /// For each tensor that has updates, by name, what they were added to.
  std::map<std::string, tensor const*> starts{};
};

/// Makes the first input the base with the adapter of --adapter.
void expect_merge(op_context& context, comparison& result);

/// Judges the pairs that have updates: each must hold its own, at its scale, and no more error than rounding brings.
void judge_merge(engine& runner, comparison& result);

/// Compares the scaled products, if both inputs are adapters.
void compare_modules(op_context& context, comparison& result);

/// Adds `modules` and `modules_total`, and leads with them.
void present_modules(comparison const& result, report& shown);

}  // namespace gpudiff
