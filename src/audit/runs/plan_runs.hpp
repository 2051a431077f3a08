#pragma once

#include "audit/audit_job.hpp"
#include "audit/runs/run_folder.hpp"

namespace gpudiff::audit {

struct planned_run : training_run {
  /// Which of the job's inputs its newest save came from.
  std::size_t input = 0;
  /// Its folder. Where that holds other runs too, with the pattern of its names: run/G_*.
  std::string path{};
};

struct audit_plan {
  std::vector<planned_run> runs;
  std::vector<std::string> unread;
};

/// The runs that the job's inputs stand for.
audit_plan plan_runs(audit_job const& context);

}  // namespace gpudiff::audit
