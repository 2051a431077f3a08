#pragma once

#include <optional>
#include <span>

#include "jobs/job_record.hpp"
#include "jobs/run_job.hpp"
#include "jobs/run_plan.hpp"

// A job leaves OUT/.gpudiff/<id>.json, written last, which says how it ended, what it was made from and what it made.
// --resume and `collect` both go by it.
namespace gpudiff {

/// The state of a job's inputs as they are now, readable or not. Take it before the job reads them.
std::string stamp_inputs(job const& task);

struct stored_result {
  job_record record;
  std::string run_id;
  std::string inputs_stamp;
  /// The files that it read; `remember_result` adds those that it wrote.
  std::vector<file_record> files{};
};

void remember_result(run_plan const& plan, planned_job const& planned, stored_result const& result);

/// The stored result, if the job's options, inputs and outputs and gpudiff's version are all as they were.
std::optional<stored_result> recall_result(run_plan const& plan, planned_job const& planned);

/// While it lives, the output folder records that the job is writing. A kill between the output and the state leaves
/// it.
class output_claim {
 public:
  output_claim(run_plan const& plan, planned_job const& planned);
  output_claim(output_claim const&) = delete;
  output_claim& operator=(output_claim const&) = delete;
  ~output_claim();

 private:
  std::string path_;
};

/// Whether the file at a writing job's output is what an earlier run of that job, of any version, left there.
bool wrote_its_output(run_plan const& plan, planned_job const& planned);

/// Removes the temporary files that a killed run of these jobs left, and nobody else's.
void clear_leftovers(run_plan const& plan, std::span<std::size_t const> jobs);

}  // namespace gpudiff
