#include "engine/measures/parts.hpp"

#include <utility>

#include "kernels/common/row_sums.hpp"

namespace gpudiff {

tile_request parts_measure::request() const {
  return {kernels::segment{.kind = kernels::kernel::rows, .row_length = cut_.run_length, .allowed = allowed_}};
}

void parts_measure::take(finished_tile const& tile, tile_result& result) {
  std::span const runs{reinterpret_cast<kernels::row_sums const*>(tile.output.data()),
                       tile.output.size() / sizeof(kernels::row_sums)};
  std::span const first_round = runs.first(std::min<std::size_t>(runs.size(), cut_.parts));
  tile_sums sums{tile.first_element, {first_round.begin(), first_round.end()}};
  for (std::size_t i = first_round.size(); i < runs.size(); ++i) merge_rows(sums.parts[i % cut_.parts], runs[i]);
  result.kept = std::move(sums);
}

void parts_measure::fold(tile_result const& tile) {
  auto const& sums = std::any_cast<tile_sums const&>(tile.kept);
  found_.parts.resize(cut_.parts);
  std::uint64_t part = sums.first_element / cut_.run_length % cut_.parts;
  for (kernels::row_sums const& one : sums.parts) {
    merge_rows(found_.parts[part], one);
    if (++part == cut_.parts) part = 0;
  }
  kernels::rows_partial const& rows = tile.partial.rows;
  found_.changed += rows.changed;
  found_.non_finite += rows.non_finite;
  if (rows.peak <= found_.peak) return;
  found_.peak = rows.peak;
  found_.peak_position = sums.first_element + rows.peak_position;
}

void parts_measure::finish() { use_(std::exchange(found_, {})); }

}  // namespace gpudiff
