#include "report/report.hpp"

#include <memory>

#include "core/format.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"

namespace gpudiff {

table table_of_rows(std::string title, std::vector<column> columns, std::vector<array> rows) {
  auto const shared = std::make_shared<std::vector<array> const>(std::move(rows));
  return {std::move(title), std::move(columns), shared->size(), [shared](std::size_t i) { return (*shared)[i]; }};
}

table table_of_names(std::string title, std::vector<std::string> const& names) {
  std::vector<array> rows = vector_from(names, [&](std::string const& name) { return array{name}; });
  table list = table_of_rows(std::move(title), {{"tensor"}}, std::move(rows));
  list.brief_rows = 10;
  return list;
}

std::string cell_text(value const& cell, cell_style style) {
  if (cell.is_null()) return "-";
  std::optional<double> const number = cell.if_number();
  if (!number) return plain_text(cell);
  switch (style) {
    case cell_style::count: return with_commas(cell.if_count().value_or(0));
    case cell_style::bytes: return human_bytes(cell.if_count().value_or(0));
    case cell_style::real: return formatted("{:.5g}", *number);
    case cell_style::percent:
      // Rounding must not turn "a few" into none, or "nearly all" into all.
      if (*number > 0 && *number < 0.001) return "<0.1%";
      if (*number > 0.999 && *number < 1) return ">99.9%";
      return formatted("{:.1f}%", 100 * *number);
    default: break;
  }
  return plain_text(cell);
}

}  // namespace gpudiff
