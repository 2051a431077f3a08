#pragma once

#include "kernels/common/pair_sums.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Reduces each pair of tiles to a `pair_partial`, in F64, reading each once.
static __global__ void __launch_bounds__(block_threads, least_blocks) pair_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  task const& job = task_of_block(batch);
  tolerance const allowed = job.work.allowed;
  pair_accumulator total;
  for (u32 first = 0; first < job.work.count; first += strip_elements) {
    u32 const size = strip_size(job.work.count, first);
    elements const a = stage(batch, job.work.a, first, size, staged[0]);
    elements const b = stage(batch, job.work.b, first, size, staged[1]);
    for (u32 i = threadIdx.x; i < size; i += block_threads) total.add(a.exact(i), b.exact(i), allowed);
  }
  total = merge_across_block(total);
  if (threadIdx.x == 0) batch.partials[job.result].pair = total.sums;
}

}  // namespace gpudiff::kernels
