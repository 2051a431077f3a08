#pragma once

#include "core/json_write.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// JUnit's XML, which CI systems show as test results. If the check failed, so does a case.
void write_junit(report const& result, text_sink const& sink);

}  // namespace gpudiff
