#pragma once

#include "core/json_write.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// One page that loads nothing else. Its script builds tables and charts from data, and sets names only as text.
void write_html(report const& result, text_sink const& sink);

}  // namespace gpudiff
