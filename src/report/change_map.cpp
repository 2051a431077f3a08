#include "report/change_map.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/format.hpp"

namespace gpudiff {

layer_and_module split_name(std::string_view name) {
  std::vector<std::string> parts = split(name, '.');
  if (parts.size() > 1 && (parts.back() == "weight" || parts.back() == "bias")) parts.pop_back();
  auto const number = std::ranges::find_if(parts, is_number);
  if (number == parts.end()) return {"(outside layers)", join(parts, ".")};
  return {join({parts.begin(), number + 1}, "."), replace_numbers(join({number + 1, parts.end()}, "."), "N")};
}

void change_map::add(std::string const& row, std::size_t column, double moved, double size) {
  sums& cell = rows_[row][column];
  cell.moved += moved;
  cell.size += size;
}

chart change_map::to_chart(std::string title, std::vector<std::string> columns, std::size_t most_rows) const {
  chart map{.title = std::move(title), .columns = std::move(columns), .quantity = quantity};
  std::vector<double> peaks;
  for (auto const& [row, cells] : rows_) {
    map.rows.push_back(row);
    std::vector<double>& values = map.values.emplace_back(map.columns.size(), std::numeric_limits<double>::quiet_NaN());
    double& peak = peaks.emplace_back(0);
    for (auto const& [column, cell] : cells) {
      if (column >= values.size()) continue;
      values[column] = cell.moved == 0 || std::isinf(cell.moved) ? cell.moved
                       : cell.size == 0                          ? 1
                                                                 : std::sqrt(cell.moved / cell.size);
      peak = std::max(peak, values[column]);
    }
  }
  if (peaks.size() <= most_rows) return map;
  std::vector<double> sorted = peaks;
  std::ranges::sort(sorted, std::greater<>{});
  chart kept{.title = formatted("{}: the {} of {} that moved most", map.title, most_rows, peaks.size()),
             .columns = map.columns,
             .quantity = quantity};
  for (std::size_t i = 0; i < peaks.size() && kept.rows.size() < most_rows; ++i) {
    if (peaks[i] < sorted[most_rows - 1]) continue;
    kept.rows.push_back(map.rows[i]);
    kept.values.push_back(map.values[i]);
  }
  return kept;
}

}  // namespace gpudiff
