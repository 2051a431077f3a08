#pragma once

#include "jobs/run_job.hpp"
#include "jobs/summary.hpp"

namespace gpudiff {

struct run_settings {
  bool resume = false;
  /// Lists the jobs and writes nothing.
  bool dry_run = false;
  /// Runs only the jobs of this shard, and leaves the summary to `collect_results`.
  std::optional<unsigned> shard{};
  std::string run_id{};
};

/// Runs every job, whatever becomes of the others, and writes their reports and the summary.
/// Jobs with inputs in common run as one team. Small teams run side by side; a large one takes all threads, or its
/// GPU's share of them.
run_result run_jobs(run_plan const& plan, run_settings const& settings, run_environment& environment);

/// Writes the summary from what the shards left. With a `run_id`, only results of that run count.
run_result collect_results(run_plan const& plan, std::string const& run_id);

}  // namespace gpudiff
