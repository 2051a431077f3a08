#pragma once

#include <optional>
#include <vector>

#include "engine/scan/fold.hpp"
#include "engine/scan/tile_recipe.hpp"
#include "engine/scan/transfers.hpp"

namespace gpudiff {

/// A tile in a batch.
struct placed_tile {
  tile_range span;
  std::uint64_t tile;
  std::uint32_t count;
  std::size_t first_input;
  std::size_t first_use;
  std::size_t end_use;
};

/// What a worker remembers about a batch between filling it and receiving it.
struct batch_contents {
  std::vector<placed_tile> tiles;
  std::vector<byte_view> inputs;
  std::vector<std::optional<hash128>> leaves;  ///< parallel to `inputs`
  std::vector<segment_use> uses;
  std::size_t histogram_tables = 0;

  void clear();
};

/// Hands on what one thread's batches bring back: writes their outputs, and passes each complete range to the fold.
class collector {
 public:
  collector(scan_plan const& plan, tile_fold& results) : plan_{plan}, results_{results} {}

  /// Batches must come in the order in which they were filled.
  void collect(batch_contents const& contents, kernels::batch const& batch);
  /// For a tensor without elements.
  void collect_empty(tile_range const& span);

 private:
  void collect_request(batch_contents const& contents, kernels::batch const& batch, placed_tile const& placed,
                       std::size_t number, std::span<segment_use const> uses);

  scan_plan const& plan_;
  tile_fold& results_;
  write_queue writes_;
  std::vector<range_result> pending_;  ///< for each request, of the oldest range that is not yet complete
};

}  // namespace gpudiff
