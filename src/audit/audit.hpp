#pragma once

#include "audit/audit_job.hpp"
#include "report/report.hpp"

namespace gpudiff::audit {

/// Finds the runs among the job's inputs, measures their checkpoints and judges them.
report audit_runs(audit_job const& context);

}  // namespace gpudiff::audit
