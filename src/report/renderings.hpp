#pragma once

#include "core/json.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// For the Python package: the JSON, the text and the page, with a zero byte between them. None of them holds one.
void write_renderings(report const& result, text_sink const& sink);

}  // namespace gpudiff
