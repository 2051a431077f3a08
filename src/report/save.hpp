#pragma once

#include <string>

#include "report/report.hpp"

namespace gpudiff {

/// Throws unless the extension of `path` names a report format.
void require_report_format(std::string const& path);

/// Writes the format that the extension names, whole or not at all.
void save_report(report const& result, std::string const& path);

}  // namespace gpudiff
