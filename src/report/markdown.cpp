#include <algorithm>

#include "core/format.hpp"
#include "core/text.hpp"
#include "report/printable.hpp"
#include "report/writers.hpp"

namespace gpudiff {
namespace {

/// Escaping is not enough: a forge would still turn `@name`, `#12` and addresses into links and notifications.
std::string as_code(std::string const& text) {
  if (trimmed(text).empty()) return {};
  std::string const shown = printable(text);
  std::string fence = "`";
  while (shown.find(fence) != std::string::npos) fence += '`';
  return fence.size() == 1 ? fence + shown + fence : formatted("{0} {1} {0}", fence, shown);
}

void write_markdown_table(table const& content, text_sink const& sink) {
  std::string headings = "|";
  std::string rule = "|";
  std::size_t columns = 0;
  for (; columns < content.columns.size() && content.columns[columns].style < cell_style::histogram; ++columns) {
    headings += formatted(" {} |", replace_all(as_code(content.columns[columns].heading), "|", "\\|"));
    rule += content.columns[columns].style == cell_style::text ? " --- |" : " ---: |";
  }
  sink(formatted("\n**{}**\n\n{}\n{}\n", as_code(content.title), headings, rule));
  std::size_t const shown = std::min(content.rows, content.brief_rows);
  for (std::size_t row = 0; row < shown; ++row) {
    array const cells = content.row(row);
    std::string line = "|";
    for (std::size_t i = 0; i < std::min(columns, cells.size()); ++i) {
      std::string const text = cell_text(cells[i], content.columns[i].style);
      line += formatted(" {} |", cells[i].if_number() ? text : replace_all(as_code(text), "|", "\\|"));
    }
    sink(line + "\n");
  }
  if (shown < content.rows) sink(formatted("\nAnd {} more.\n", with_commas(content.rows - shown)));
}

}  // namespace

void write_markdown(report const& result, text_sink const& sink) {
  if (!result.verdict.empty()) sink(formatted("### {}\n\n", as_code(result.verdict)));
  if (result.check_failed) sink("**The check failed.**\n\n");
  for (std::string const& note : result.listing.value_or(result.notes)) sink(formatted("- {}\n", as_code(note)));
  for (std::string const& warning : result.warnings) sink(formatted("- Warning: {}\n", as_code(warning)));
  for (table const& content : result.tables) {
    if (content.rows != 0 && !result.listing) write_markdown_table(content, sink);
  }
}

}  // namespace gpudiff
