#pragma once

#include <array>
#include <atomic>
#include <string>

#include "core/enum_names.hpp"
#include "report/report.hpp"
#include "report/xlsx/repeated_rows.hpp"

namespace gpudiff {

enum class report_kind { json, csv, workbook, page, text, markdown, prometheus, junit };

constexpr std::array<std::string_view, 8> names_of_enum(report_kind /*tag*/) {
  return {".json", ".csv", ".xlsx", ".html", ".txt", ".md", ".prom", ".xml"};
}

/// By the extension. Throws for one that names no kind.
report_kind kind_of_report(std::string const& path);

/// Writes the kind that the extension names, whole or not at all. An existing workbook is added to, in turn with
/// other runs; `stop` ends the wait for them.
void save_report(report const& result, std::string const& path, repeated_rows repeats, std::atomic<bool> const& stop);

}  // namespace gpudiff
