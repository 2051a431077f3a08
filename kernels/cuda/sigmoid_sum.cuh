#pragma once

#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Sums terms from the host's table, so that the device's own exp never enters a fingerprint.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_light_blocks(Plain)) sigmoid_tiles(device_batch const batch) {
  __shared__ strip staged;
  task const& job = task_of_block(batch);
  i32 const* const terms = &batch.sigmoid_terms[0];
  sigmoid_accumulator total;
  for_each_element<Plain>(batch, job.work, staged, [&](elements a, u32 i) { total.add(a.real(i), terms); });
  total = merge_across_block(total);
  if (threadIdx.x == 0) batch.partials[job.result].sigmoid = total.sums;
}

}  // namespace gpudiff::kernels
