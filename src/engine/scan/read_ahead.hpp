#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/scan/schedule.hpp"

namespace gpudiff {

/// Keeps a cold disk busy while the workers compute: a few threads bring a plan's next chunks into the page cache,
/// or from a server into memory.
/// They start only once a chunk is found not to be there. It changes no result and reports no error. Thread-safe.
class read_ahead {
 public:
  /// `chunk_bytes` is that of the workers' schedule, so that both number the chunks alike.
  read_ahead(scan_plan const& plan, std::uint64_t chunk_bytes, unsigned workers);
  ~read_ahead();

  /// For each chunk that a worker takes.
  void keep_ahead_of(chunk const& taken);
  /// Fetches the beginning of a plan that is not running yet.
  void start();

 private:
  void fetch_chunks();
  /// False if the chunk is no longer worth fetching.
  bool wait_until_near(chunk const& wanted);

  scan_plan const& plan_;
  std::uint64_t chunk_bytes_;
  std::size_t window_chunks_;
  std::optional<schedule> chunks_;
  std::atomic<bool> started_ = false;

  std::mutex mutex_;
  std::condition_variable advanced_;
  std::size_t chunks_taken_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace gpudiff
