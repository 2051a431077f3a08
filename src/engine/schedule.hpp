#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/plan.hpp"

namespace gpudiff {

/// Consecutive tiles of one item.
struct tile_range {
  std::size_t item;
  std::uint64_t first_tile;
  std::uint64_t end_tile;
};

/// What one thread takes at a time: some megabytes of a large tensor, or many small tensors.
struct chunk {
  std::size_t number = 0;
  std::vector<tile_range> ranges;
  bool is_last = false;
};

struct byte_range {
  std::uint64_t offset;  ///< from the tensor's start
  std::uint64_t bytes;
};

byte_range range_of_tiles(tensor const& input, std::uint64_t first_tile, std::uint64_t end_tile);

std::uint64_t tiles_of(scan_item const& item);
std::uint64_t input_bytes_of(scan_item const& item);

/// Deals a plan out in chunks, in the order of the data on disk. Chunks change no result. Thread-safe.
class schedule {
 public:
  schedule(scan_plan const& plan, std::uint64_t chunk_bytes);

  std::optional<chunk> next();

  /// Ends the scan early: no more chunks are dealt and nobody waits for a turn.
  void abandon();
  [[nodiscard]] bool is_abandoned() const { return abandoned_; }

  /// Blocks until all chunks before `number` have called `end_turn`. False if the scan was abandoned.
  [[nodiscard]] bool wait_for_turn(std::size_t number);
  void end_turn();

 private:
  scan_plan const& plan_;
  std::uint64_t chunk_bytes_;
  std::vector<std::size_t> order_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::size_t position_ = 0;
  std::uint64_t next_tile_ = 0;
  std::size_t chunks_dealt_ = 0;
  std::size_t turn_ = 0;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace gpudiff
