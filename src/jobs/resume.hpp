#pragma once

#include <optional>

#include "jobs/job_record.hpp"
#include "jobs/run_job.hpp"
#include "jobs/run_plan.hpp"

// A finished job leaves OUT/.gpudiff/<id>.json, written last, which says what it was made from and what it made.
namespace gpudiff {

void remember_result(run_plan const& plan, planned_job const& planned, job_record const& record,
                     std::vector<file_record> const& inputs);

/// The stored result, if the job's options, inputs and outputs and gpudiff's version are all as they were.
std::optional<job_record> recall_result(run_plan const& plan, planned_job const& planned);

}  // namespace gpudiff
