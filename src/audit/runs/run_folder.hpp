#pragma once

#include <string>
#include <vector>

#include "audit/runs/series.hpp"
#include "io/store.hpp"

namespace gpudiff {

struct training_run : series {
  /// Saves with no place in the order, such as last.ckpt or a final model.
  std::vector<save> extras{};
};

struct run_listing {
  /// Empty if the folder is itself a checkpoint, or holds none.
  std::vector<training_run> runs;
  /// What may hold tensors and is in no run.
  std::vector<std::string> unread;
};

/// The training runs in a folder and below it. Their paths start with `shown`.
run_listing list_runs(store const& files, std::string const& folder, std::string const& shown);

void append_run(training_run& earlier, training_run later);

}  // namespace gpudiff
