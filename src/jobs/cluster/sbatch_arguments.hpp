#pragma once

#include <string>
#include <vector>

namespace gpudiff {

/// The user's arguments for sbatch, sorted by where they go.
struct sbatch_arguments {
  std::vector<std::string> for_shards, for_collect;
  /// Of an --array, such as "%2". The range is always that of --shards.
  std::string throttle;
};

sbatch_arguments sort_sbatch_arguments(std::vector<std::string> const& given);

}  // namespace gpudiff
