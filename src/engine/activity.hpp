#pragma once

#include <atomic>
#include <cstdint>

#include "core/error.hpp"

namespace gpudiff {

/// What a run shares with whoever watches it: a progress bar reads the counts, a signal handler sets the flag.
struct activity {
  std::atomic<std::uint64_t> bytes_planned = 0;
  std::atomic<std::uint64_t> bytes_done = 0;
  std::atomic<bool> stop_requested = false;

  void throw_if_stopped() const {
    if (stop_requested) fail(errc::interrupted, "interrupted");
  }
};

}  // namespace gpudiff
