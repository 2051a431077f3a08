#pragma once

#include <string>
#include <vector>

#include "jobs/run_job.hpp"
#include "jobs/run_plan.hpp"

namespace gpudiff {

struct submission {
  std::string run_id;
  unsigned shards;
  /// For gpudiff in both jobs: the manifest, and the options that it was given.
  std::vector<std::string> arguments;
  bool resume;
  /// The user's, for sbatch.
  std::vector<std::string> sbatch_arguments;
  bool wait;
};

/// Unique, and in the order of time.
std::string new_run_id();

/// The two scripts and their sbatch commands, as shell text.
std::string describe_submission(manifest const& source, submission const& request);

struct slurm_jobs {
  std::string array;
  std::string collect;
};

/// Freezes the plan, then submits the job array and a `collect` that follows it, however its tasks end.
slurm_jobs submit(manifest const& source, submission const& request, run_environment& environment);

}  // namespace gpudiff
