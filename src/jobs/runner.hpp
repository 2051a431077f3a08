#pragma once

#include "jobs/run_job.hpp"
#include "jobs/summary.hpp"

namespace gpudiff {

struct run_settings {
  bool resume = false;
  /// Lists the jobs and writes nothing.
  bool dry_run = false;
};

/// Runs every job, whatever becomes of the others, and writes their reports and the summary.
run_result run_jobs(run_plan const& plan, run_settings const& settings, run_environment& environment);

}  // namespace gpudiff
