#pragma once

#include <span>
#include <vector>

#include "engine/plan.hpp"

namespace gpudiff {

/// A plan, some of whose items are still to be done.
struct waiting_plan {
  scan_plan const* plan;
  std::vector<std::size_t> items;
};

/// What one of the waiting plans has in a merged one.
struct plan_share {
  /// What its items there would read alone.
  std::uint64_t bytes_alone = 0;
  /// What is read for its sake: a tensor counts for the first to ask for it.
  std::uint64_t bytes = 0;
  bool takes_part = false;
};

struct merged_plan {
  scan_plan plan;
  std::vector<plan_share> shares;  ///< for each waiting plan
};

/// Makes the next scan from items of the waiting plans, and takes those out of them. Items that have inputs in common
/// share one read of them. At least one plan is finished by it; the items of others are left to wait where a plan
/// that is yet to come may read the same. `waiting` must outlive the result.
merged_plan merge_plans(std::span<waiting_plan* const> waiting);

}  // namespace gpudiff
