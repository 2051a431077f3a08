#pragma once

#include "core/json.hpp"
#include "report/report.hpp"

// The forms that a report is saved in, besides text, JSON and workbooks.
namespace gpudiff {

/// RFC 4180, in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front.
void write_csv(table const& sheet, text_sink const& sink);

/// One page that loads nothing else. Its script builds tables and charts from data, and sets names only as text.
void write_html(report const& result, text_sink const& sink);

/// As a comment on a pull request: the rows that a terminal gets, with text from files as code, which is never
/// rendered.
void write_markdown(report const& result, text_sink const& sink);

/// JUnit's XML, which CI systems show as test results. If the check failed, so does a case.
void write_junit(report const& result, text_sink const& sink);

/// Prometheus's text format, as node_exporter's textfile collector reads it.
void write_prometheus(report const& result, text_sink const& sink);

}  // namespace gpudiff
