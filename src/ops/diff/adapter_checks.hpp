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

/// Judges a pair that has updates: it must hold its own, at its scale, and no more error than rounding brings.
class merge_judge {
 public:
  /// `start` is what the updates were added to.
  merge_judge(compared_pair& entry, tensor const& start)
      : entry_{entry}, effect_{*entry.pair.a, start}, moved_{start, *entry.pair.b} {}

  void add_to(scan_item& item) { item.add(effect_).add(moved_); }
  /// Once the entry has its figures.
  void conclude() const;

 private:
  compared_pair& entry_;
  difference_measure effect_, moved_;
};

/// Null unless the pair has updates. One that alignment has rearranged is judged like any other.
tensor const* start_of_updates(comparison const& result, tensor_pair const& pair);

/// Compares the scaled products, if both inputs are adapters.
void compare_modules(op_context& context, comparison& result);

/// Adds `modules` and `modules_total`, and leads with them.
void present_modules(comparison const& result, report& shown);

}  // namespace gpudiff
