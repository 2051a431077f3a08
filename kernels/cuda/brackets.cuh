#pragma once

#include "kernels/common/brackets.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

struct bracket_tally {
  brackets_partial counts{};

  __device__ void merge(bracket_tally const& other) {
    for (u32 k = 0; k < 3; ++k) counts.below[k] += other.counts.below[k];
  }
};

/// Lists each tile's values that are near a quartile. They are only ranked later, so their order does not matter.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_light_blocks(Plain)) bracket_tiles(device_batch const batch) {
  __shared__ strip staged;
  __shared__ u32 kept;
  task const& job = task_of_block(batch);
  bracket_set const ranges = job.work.brackets;
  u32 const room = bracket_room(job.work.count);
  auto* const out = reinterpret_cast<float*>(&batch.output[job.work.out.offset]);
  if (threadIdx.x == 0) kept = 0;  // Staging the first strip is the barrier.
  bracket_tally tally;
  for_each_element<Plain>(batch, job.work, staged, [&](elements a, u32 i) {
    auto const x = static_cast<float>(a.real(i));
    if (!count_for_brackets(x, ranges, tally.counts)) return;
    if (u32 const place = atomicAdd(&kept, 1U); place < room) out[place] = x;
  });
  __syncthreads();  // Every value is counted.
  tally = merge_across_block(tally);
  if (threadIdx.x != 0) return;
  tally.counts.kept = kept;
  batch.partials[job.result].brackets = tally.counts;
}

}  // namespace gpudiff::kernels
