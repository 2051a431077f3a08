#pragma once

#include "core/json_write.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// Prometheus's text format, as node_exporter's textfile collector reads it.
void write_prometheus(report const& result, text_sink const& sink);

}  // namespace gpudiff
