#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "engine/activity.hpp"

namespace gpudiff {

/// "[######--------------]  30%  1.20 GB of 4.00 GB  600 MB/s  0:05 left".
std::string progress_line(std::uint64_t done, std::uint64_t planned, double seconds);

/// Redraws one line on stderr, which must be a terminal, from a thread of its own. A quick job never shows it.
class progress_bar {
 public:
  explicit progress_bar(activity const& watcher);
  progress_bar(progress_bar const&) = delete;
  progress_bar& operator=(progress_bar const&) = delete;
  ~progress_bar();

  /// Erases the bar, and keeps it away while the lock is held.
  [[nodiscard]] std::unique_lock<std::mutex> pause();

 private:
  void redraw_until_finished();

  activity const& watcher_;
  std::mutex mutex_;
  std::condition_variable finishing_;
  bool finished_ = false;
  bool visible_ = false;
  std::thread thread_;
};

}  // namespace gpudiff
