#pragma once

#include "engine/activity.hpp"
#include "engine/scan/fold.hpp"
#include "engine/scan/read_ahead.hpp"
#include "engine/scan/schedule.hpp"
#include "kernels/backend.hpp"

namespace gpudiff {

/// What the threads of one scan share.
struct running_scan {
  scan_plan const& plan;
  schedule& chunks;
  read_ahead& fetcher;
  tile_fold& results;
  activity& watcher;
  std::atomic<std::uint64_t>& bytes_read;
};

/// One thread's part of a scan: takes chunks, reads their tiles into the lane's batches, and hands on what comes back.
/// Returns with the lane idle, unless the scan was abandoned or this throws.
void work_on_scan(running_scan const& scan, kernels::lane& lane);

}  // namespace gpudiff
