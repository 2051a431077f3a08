#pragma once

#include <string>
#include <vector>

#include "ops/audit/outcome.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff::audit {

/// Audits checkpoints in order, reading a window of them at a time, and with --resume only those that are new.
outcome walk_run(op_context& context, std::vector<std::string> const& checkpoints);

}  // namespace gpudiff::audit
