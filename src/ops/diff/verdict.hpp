#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// What --check lets pass, and what else it asks.
struct check_terms {
  bool allow_rounding = false;
  std::optional<double> max_rel_l2{};
  bool same_dtypes = false;
  bool same_config = false;

  bool operator==(check_terms const&) const = default;
};

std::vector<check_failure> failures_of(comparison const& c, check_terms const& terms);

/// Whether all weights were read, paired and compared, and differ by no more than their types explain. Unknown where
/// that depends on values that were not read.
std::optional<bool> has_same_weights(comparison const& c);

/// The `rel_l2` of the pairs that pass for rounding and may hide a change. None if there is no such pair.
std::optional<double> change_that_could_hide(comparison const& c);

/// The headline.
std::string verdict_of(comparison const& c);

}  // namespace gpudiff
