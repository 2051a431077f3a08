#pragma once

#include "kernels/common/moments.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Reduces each tile to a `moments_partial`. The second pass finds the tile in the L2 cache.
static __global__ void __launch_bounds__(block_threads, least_blocks) moments_tiles(device_batch const batch) {
  __shared__ strip staged;
  __shared__ double pivot;
  __shared__ double scale;
  task const& job = task_of_block(batch);

  extent found;
  for_each_element(batch, job.work, staged, [&](elements a, u32 i, u32 /*place*/) { found.add(a.real(i)); });
  found = merge_across_block(found);
  if (threadIdx.x == 0) {
    pivot = found.pivot();
    scale = found.scale();
  }

  // Staging the first strip is the barrier that publishes the pivot.
  power_sums sums;
  for_each_element(batch, job.work, staged,
                   [&](elements a, u32 i, u32 /*place*/) { sums.add(a.real(i), pivot, scale); });
  sums = merge_across_block(sums);
  if (threadIdx.x == 0) batch.partials[job.result].moments = moments_of(found, sums);
}

}  // namespace gpudiff::kernels
