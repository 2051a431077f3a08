#pragma once

#include "jobs/run_plan.hpp"

namespace gpudiff {

/// Balances by bytes. Jobs that depend on each other stay together, and those that can share their reads do as long as
/// that makes the largest shard at most a tenth larger.
void assign_shards(run_plan& plan, unsigned count);

}  // namespace gpudiff
