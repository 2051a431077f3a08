#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// A base with an adapter baked in, as `apply` would write it.
struct expected_merge {
  model base;
  model adapter;
  std::optional<baked_model> baked{};
  /// The adapter's, if it takes the place of the base's.
  std::vector<side_file> tokenizer{};
  /// For each tensor that has updates, by name, what they were added to.
  std::map<std::string, tensor const*> starts{};
  /// The expected model without its updates, and its pairing with B, which has the same views of other values.
  model unchanged{};
  pairing unchanged_pairs{};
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

/// For A's side of each pair that has updates: what they were added to, transposed, permuted or stacked as it is.
std::map<tensor const*, tensor const*> starts_of_updates(comparison const& result, pairing_options const& options);

/// Compares the scaled products, if both inputs are adapters.
void compare_modules(op_context& context, comparison& result);

/// Adds `modules` and `modules_total`, and leads with them.
void present_modules(comparison const& result, report& shown);

}  // namespace gpudiff
