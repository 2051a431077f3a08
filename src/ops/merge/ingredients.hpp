#pragma once

#include <deque>
#include <set>

#include "ops/framework/context.hpp"

// Which checkpoints a merge reads, and which of their tensors belong together.
namespace gpudiff {

/// A run folder stands for its checkpoints, oldest first, or for the last few.
std::vector<std::string> checkpoints_to_merge(job const& task, store const& files);

struct ingredients {
  /// For each of the first input's tensors: it, and if it is to be combined, its match in each of the others.
  std::vector<std::vector<tensor const*>> tensors;
  /// What an overridden guard has let pass.
  std::set<std::string> skipped{};
  /// The matches that were rearranged to fit.
  std::deque<std::deque<tensor>> views{};
};

/// A tensor that is selected and cannot be combined is refused through the context's guard.
ingredients match_tensors(op_context& context, std::vector<model> const& inputs);

}  // namespace gpudiff
