#include "report/text.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "report/printable.hpp"

namespace gpudiff {
namespace {

using text_row = std::vector<std::string>;

std::string styled(std::string const& text, char const* code, bool colour) {
  return colour ? formatted("\x1b[{}m{}\x1b[0m", code, text) : text;
}

text_row cells_of(table const& content, std::size_t row) {
  array const values = content.row(row);
  text_row texts;
  for (std::size_t i = 0; i < values.size() && content.columns[i].style < cell_style::histogram; ++i)
    texts.push_back(printable(cell_text(values[i], content.columns[i].style)));
  return texts;
}

std::string aligned(table const& content, text_row const& texts, std::vector<std::size_t> const& widths) {
  std::string line;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::string const padding(widths[i] - std::min(widths[i], display_width(texts[i])), ' ');
    line += "  ";
    line += content.columns[i].style == cell_style::text ? texts[i] + padding : padding + texts[i];
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

void write_table(table const& content, text_options const& options, text_sink const& sink) {
  constexpr std::size_t widest = 100;  // One absurd name must not push every other row off the screen.
  std::size_t const shown = options.all_rows ? content.rows : std::min(content.rows, content.brief_rows);
  text_row headings;
  std::vector<std::size_t> widths;
  for (column const& entry : content.columns) {
    if (entry.style >= cell_style::histogram) break;
    headings.push_back(printable(entry.heading));
    widths.push_back(display_width(headings.back()));
  }
  for (std::size_t row = 0; row < shown; ++row) {
    text_row const texts = cells_of(content, row);
    for (std::size_t i = 0; i < texts.size(); ++i)
      widths[i] = std::max(widths[i], std::min(widest, display_width(texts[i])));
  }
  sink("\n" + styled(printable(content.title), "1", options.colour) + "\n");
  if (headings.size() > 1) sink(styled(aligned(content, headings, widths), "2", options.colour) + "\n");
  for (std::size_t row = 0; row < shown; ++row) sink(aligned(content, cells_of(content, row), widths) + "\n");
  if (shown < content.rows) sink(formatted("  ... and {} more; --all shows them\n", with_commas(content.rows - shown)));
}

}  // namespace

void write_text(report const& result, text_options const& options, text_sink const& sink) {
  if (result.listing) {
    for (std::string const& line : *result.listing) sink(printable(line) + "\n");
    return;
  }
  char const* const code = result.mood == tone::good ? "1;32" : result.mood == tone::bad ? "1;31" : "1";
  if (!result.verdict.empty()) sink(styled(printable(result.verdict), code, options.colour) + "\n");
  for (std::string const& note : result.notes) sink(printable(note) + "\n");
  if (options.warnings) {
    for (std::string const& warning : result.warnings) sink("warning: " + printable(warning) + "\n");
  }
  for (table const& content : result.tables) {
    if (content.rows != 0) write_table(content, options, sink);
  }
}

}  // namespace gpudiff
