#pragma once

#include <string>
#include <vector>

#include "jobs/manifest.hpp"

namespace gpudiff {

struct planned_job {
  std::string id;
  std::size_t entry;  ///< in the manifest
  job task;
  /// Why it cannot run, such as a glob that matches nothing. That fails this job alone.
  std::string problem{};
  /// The jobs whose outputs it reads.
  std::vector<std::size_t> after{};
  unsigned shard = 0;
  /// Its glob also matches its output, which was left out as the work of an earlier run.
  bool writes_a_match = false;
};

/// Turns globs into jobs and inputs, and gives every job an id. The jobs keep the manifest's order.
std::vector<planned_job> expand_jobs(manifest const& source);

}  // namespace gpudiff
