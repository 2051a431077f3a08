#pragma once

#include "audit/audit_job.hpp"
#include "audit/outcome.hpp"
#include "audit/runs/run_folder.hpp"

namespace gpudiff::audit {

/// Audits a run's checkpoints in order, and with --resume only those that are new. Then checks its extras for damage.
void walk_run(audit_job const& context, training_run const& run, outcome& result);

}  // namespace gpudiff::audit
