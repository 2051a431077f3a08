#pragma once

#include <string>
#include <vector>

#include "io/store.hpp"

namespace gpudiff {

struct run_listing {
  /// In natural order. Empty if the folder is itself a checkpoint, or holds none.
  std::vector<std::string> checkpoints;
  /// Checkpoints outside the numbered series, such as last.ckpt, which is a copy with no place in the order.
  std::vector<std::string> left_out;
};

/// The names of a training run's checkpoints in a folder.
run_listing list_run(store const& files, std::string const& folder);

/// Every file of a checkpoint, readable or not.
std::vector<std::string> files_under(store const& files, std::string const& path);

/// `path` if it is a file; for a folder, the weights and indexes below it. A folder that cannot be listed has none.
std::vector<std::string> checkpoint_files_under(store const& files, std::string const& path);

/// The optimizer's own file or folder beside a Trainer's weights, or empty.
std::string optimizer_beside(store const& files, std::string const& checkpoint_path);

}  // namespace gpudiff
