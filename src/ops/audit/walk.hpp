#pragma once

#include "formats/runs/run_folder.hpp"
#include "ops/audit/outcome.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff::audit {

/// Audits a run's checkpoints in order, and with --resume only those that are new. Then checks its extras for damage.
void walk_run(op_context& context, training_run const& run, outcome& result);

}  // namespace gpudiff::audit
