#pragma once

#include "adapters/adapter.hpp"
#include "engine/engine.hpp"
#include "engine/measures/difference.hpp"

namespace gpudiff::adapters {

/// Only the sums of squares and products are filled. A side without the module counts as zero, and has no rank.
struct module_difference {
  std::string name;
  std::optional<std::uint64_t> rank_a{};
  std::optional<std::uint64_t> rank_b{};
  difference found{};
  bool is_scaled_otherwise = false;
  /// DoRA's, which the products leave out.
  bool has_other_magnitudes = false;
};

struct adapter_comparison {
  std::vector<module_difference> modules;
  difference total;
  /// One of them has tensors that replace the base's.
  bool has_whole_tensors = false;

  /// Whether both change any base alike, as far as F32 can tell.
  [[nodiscard]] bool is_same_update() const;
};

/// Compares the scaled products. Throws if a module has other shapes in the two.
adapter_comparison compare_adapters(engine& runner, adapter const& a, adapter const& b, bool reads_values);

}  // namespace gpudiff::adapters
