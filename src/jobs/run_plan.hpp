#pragma once

#include <array>
#include <set>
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
  /// The canonical paths of all that the run writes, and of the folders above those.
  std::set<std::string> written_places{};

  [[nodiscard]] std::string report_path(planned_job const& planned) const;
};

/// Expands a manifest and checks it as a whole: ids, outputs and the order between jobs.
run_plan plan_run(manifest const& source);

/// For jobs that were expanded and checked before.
run_plan plan_of_jobs(manifest const& source, std::vector<planned_job> jobs);

/// Options that say where and how fast a job runs, and change no result.
inline constexpr std::array machine_options{"threads", "device", "json", "all", "quiet", "verbose"};

/// Everything but the files' contents that a job's result depends on.
std::string signature_of(job const& task);

/// The size of the checkpoint files at and under a job's inputs, without opening any.
std::uint64_t bytes_on_disk(job const& task);

}  // namespace gpudiff
