#pragma once

#include <functional>

#include "jobs/settle_job.hpp"
#include "jobs/teams.hpp"

namespace gpudiff {

/// Cuts teams to the size that threads and open files allow.
std::vector<team> cut_to_size(run_plan const& plan, std::vector<team> const& teams);

/// Settles each job of a team on `threads` threads in all, with shared reads as far as memory allows.
/// `finish` is called once for each, from any thread.
void run_team(run_state const& run, team const& jobs, unsigned threads,
              std::function<void(std::size_t, job_record)> const& finish);

}  // namespace gpudiff
