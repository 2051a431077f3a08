#pragma once

#include "jobs/run_job.hpp"

namespace gpudiff {

/// Runs jobs whose inputs are in the caller's process. It keeps the devices that it has started, so only the first job
/// pays for that. Its methods select a GPU for the thread that calls them. Thread-safe.
class live_session {
 public:
  /// The stream that must wait for whatever writes a tensor on this GPU.
  std::uintptr_t stream_of(int card);

  /// python/gpudiff/_live.py makes the request: `job`, its live `models`, and `files` that are in memory.
  report run(value const& request, activity& watcher);

 private:
  tensor borrow(value const& described);
  kernels::card_access& access_to(int card);

  /// Fewer than a process of its own takes, since the card's memory is the caller's.
  static constexpr unsigned gpu_lanes = 4;
  std::shared_ptr<device_set> devices_ = std::make_shared<device_set>(gpu_lanes);
};

}  // namespace gpudiff
