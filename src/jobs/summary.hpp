#pragma once

#include <vector>

#include "jobs/job_record.hpp"
#include "jobs/run_plan.hpp"
#include "report/report.hpp"

namespace gpudiff {

struct run_result {
  report summary;
  /// The highest of the jobs'.
  int exit_status = 0;
};

/// `records` is parallel to the plan's jobs.
run_result summarise(run_plan const& plan, std::vector<job_record> const& records, double seconds);

}  // namespace gpudiff
