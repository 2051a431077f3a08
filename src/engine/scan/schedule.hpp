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
bool has_distant_input(std::span<scan_item const> items);

/// Deals a plan out in chunks, in the order of the data on disk. Several output files take turns, since the kernel
/// serves the writes to one file one at a time. Chunks change no result. Thread-safe.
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
  /// Items that are dealt out in order.
  struct stream {
    std::vector<std::size_t> items;
    std::size_t position = 0;
    std::uint64_t next_tile = 0;
  };

  void fill(chunk& dealt, stream& from) const;

  scan_plan const& plan_;
  std::uint64_t chunk_bytes_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::vector<stream> streams_;  ///< those that are not exhausted
  std::size_t chunks_dealt_ = 0;
  std::size_t turn_ = 0;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace gpudiff
