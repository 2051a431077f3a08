#pragma once

#include <string>
#include <vector>

#include "jobs/expand.hpp"

namespace gpudiff {

/// A manifest that is ready to run.
struct run_plan {
  std::string out;
  std::vector<std::string> summaries;
  std::vector<planned_job> jobs;
  /// Indexes of `jobs`, each after those that it depends on.
  std::vector<std::size_t> order;

  [[nodiscard]] std::string report_path(planned_job const& planned) const;
};

/// Expands a manifest and checks it as a whole: ids, outputs and the order between jobs.
run_plan plan_run(manifest const& source);

}  // namespace gpudiff
