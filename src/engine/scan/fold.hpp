#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/scan/schedule.hpp"

namespace gpudiff {

/// A kernel's result for one tile, and the input that it is about.
struct tile_partial {
  kernels::kernel kind;
  std::uint32_t input;
  kernels::partial content;
};

/// The CRC-32 of some consecutive bytes.
struct running_checksum {
  std::uint32_t crc = 0;
  std::uint64_t bytes = 0;

  void add(byte_view more);
  /// The CRC-32 of what `before` is of, followed by these bytes.
  [[nodiscard]] std::uint32_t after(std::uint32_t before) const;
};

/// What the tiles of a range gave, in tile order.
struct range_result {
  tile_range span{};
  std::size_t request = 0;  ///< its number among the item's
  std::vector<tile_partial> partials;
  std::vector<hash128> leaves;  ///< for each tile, one for each input
  std::vector<std::byte> sorted;
  std::vector<kernels::bin_count> bins;
  std::vector<running_checksum> input_checksums;
  running_checksum output_checksum;
};

/// Adds ascending `more` to ascending `bins`.
void merge_bins(std::vector<kernels::bin_count>& bins, std::span<kernels::bin_count const> more);

/// Folds each item's tiles in order, whichever thread finishes first, and delivers the item when it is whole.
/// Different items fold in parallel. Thread-safe.
class tile_fold {
 public:
  explicit tile_fold(scan_plan const& plan);
  tile_fold(tile_fold const&) = delete;
  tile_fold& operator=(tile_fold const&) = delete;
  ~tile_fold();

  void add(range_result result);

 private:
  class open_item;

  scan_plan const& plan_;
  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::size_t>, std::shared_ptr<open_item>> open_;
};

}  // namespace gpudiff
