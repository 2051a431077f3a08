#pragma once

#include <atomic>
#include <string>

#include "io/descriptor.hpp"

namespace gpudiff {

enum class lock_result { taken, busy, unsupported };

/// Locks an open file until it is closed or the process dies. Never waits.
lock_result try_lock(descriptor const& file);

/// Makes the writers of one path take turns, through a hidden file beside it. Where the file system has no locks, it
/// does nothing.
class writer_lock {
 public:
  /// Waits up to ten minutes, or until `stop` is set.
  writer_lock(std::string const& path, std::atomic<bool> const& stop);
  writer_lock(writer_lock const&) = delete;
  writer_lock& operator=(writer_lock const&) = delete;
  ~writer_lock();

 private:
  std::string name_;
  descriptor file_;
};

}  // namespace gpudiff
