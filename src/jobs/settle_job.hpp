#pragma once

#include <optional>
#include <span>

#include "jobs/runner.hpp"

namespace gpudiff {

/// What one job of a manifest needs to know of its run.
struct run_state {
  run_plan const& plan;
  run_settings const& settings;
  run_environment& environment;
  /// Those of the jobs that it needs are final.
  std::span<job_record const> records;
};

/// Skips, reuses, previews or runs a job, and remembers how it ended. Empty if a scan that it shared failed, so that it
/// has to run again alone.
std::optional<job_record> settle_job(run_state const& run, planned_job const& planned, unsigned threads,
                                     job_setting& setting);

}  // namespace gpudiff
