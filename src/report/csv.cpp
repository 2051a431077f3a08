#include "report/writers.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

std::string field_of(value const& cell) {
  if (cell.if_text() == nullptr && cell.if_array() == nullptr) return cell.is_null() ? "" : to_json(cell);
  std::string text = plain_text(cell);
  std::string_view const content = trimmed(text);
  if (text.find_first_of("\t\r") == 0 || content.find_first_of("=+-@") == 0) text.insert(0, 1, '\'');
  // Semicolons and tabs too: they separate cells in some locales, and what follows would start one.
  return text.find_first_of(",;\t\"\r\n") == std::string::npos ? text : '"' + replace_all(text, "\"", "\"\"") + '"';
}

void write_row(array const& cells, text_sink const& sink) {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) line.append(i == 0 ? "" : ",").append(field_of(cells[i]));
  sink(line + "\r\n");
}

}  // namespace

void write_csv(table const& sheet, text_sink const& sink) {
  array const headings = vector_from<value>(sheet.columns, &column::heading);
  write_row(headings, sink);
  for (std::size_t row = 0; row < sheet.rows; ++row) write_row(sheet.row(row), sink);
}

}  // namespace gpudiff
