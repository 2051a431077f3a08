#pragma once

#include "kernels/common/moments.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Reduces each tile to a `moments_partial`. The second pass, which sizes do without, finds the tile in the L2 cache.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_light_blocks(Plain)) moments_tiles(device_batch const batch) {
  __shared__ strip staged;
  __shared__ double pivot;
  __shared__ double scale;
  task const& job = task_of_block(batch);
  // Only the squares of F64 values need a scale.
  bool const in_one_pass = job.work.sizes_only && job.work.a.type != dtype::f64;

  extent found;
  power_sums sums;
  for_each_element<Plain>(batch, job.work, staged, [&](elements a, u32 i) {
    double const x = a.real(i);
    found.add(x);
    if (in_one_pass && is_finite(x)) sums.sums[1] += x * x;
  });
  found = merge_across_block(found);
  if (threadIdx.x == 0) {
    pivot = in_one_pass ? 0 : found.pivot();
    scale = in_one_pass ? 1 : found.scale();
  }

  // Staging the first strip is the barrier that publishes the pivot.
  if (!in_one_pass)
    for_each_element<Plain>(batch, job.work, staged, [&](elements a, u32 i) { sums.add(a.real(i), pivot, scale); });
  sums = merge_across_block(sums);
  if (threadIdx.x != 0) return;
  moments_partial result = moments_of(found, sums);
  result.pivot = pivot;
  result.scale = scale;
  batch.partials[job.result].moments = result;
}

}  // namespace gpudiff::kernels
