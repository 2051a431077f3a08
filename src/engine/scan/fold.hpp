#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/scan/schedule.hpp"

namespace gpudiff {

/// Folds each item's tiles in order, whichever thread finishes first, and finishes the item when it is whole.
/// Different items fold in parallel. Thread-safe.
class tile_fold {
 public:
  explicit tile_fold(scan_plan const& plan) : plan_{plan} {}

  /// `results` has one for each measure, for each tile of the range in turn. It is left empty.
  void add(tile_range const& span, std::vector<tile_result>& results);

 private:
  struct open_item {
    std::mutex mutex;
    std::uint64_t next_tile = 0;
    /// Ranges that wait for those before them, by their first tile: their end, and their results.
    std::map<std::uint64_t, std::pair<std::uint64_t, std::vector<tile_result>>> waiting;
  };

  /// Returns whether the item is whole.
  bool add_part(tile_range const& span, std::vector<tile_result>& results);

  scan_plan const& plan_;
  std::mutex mutex_;
  std::map<std::size_t, std::shared_ptr<open_item>> open_;
};

}  // namespace gpudiff
