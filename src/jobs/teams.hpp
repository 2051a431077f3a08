#pragma once

#include <span>
#include <vector>

#include "jobs/run_plan.hpp"

namespace gpudiff {

/// Indexes of jobs that are linked by the inputs that they have in common, and so can share their reads.
using team = std::vector<std::size_t>;

bool reads_values(job const& task);

/// Divides `order`, in which each job follows those that it needs, into teams, of which the same is true. No job needs
/// another of its team. In a team, the jobs on one fine-tune are neighbours, so that it can be cut anywhere at little
/// cost.
std::vector<team> teams_of(run_plan const& plan, std::span<std::size_t const> order);

}  // namespace gpudiff
