#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

constexpr std::size_t sort_shared_bytes = sort_limit * sizeof(u64);

/// Sorts each small tensor's bit patterns with a bitonic network in shared memory.
static __global__ void __launch_bounds__(block_threads, least_blocks) sort_tiles(device_batch const batch) {
  __shared__ strip staged;
  u64* const keys = dynamic_shared_memory<u64>();
  segment const& work = task_of_block(batch).work;
  u32 padded = 1;
  while (padded < work.count) padded *= 2;

  for_each_element(batch, work, staged, [&](elements a, u32 i, u32 place) { keys[place] = a.pattern(i); });
  for (u32 i = work.count + threadIdx.x; i < padded; i += block_threads) keys[i] = ~u64{0};
  __syncthreads();

  for (u32 run = 2; run <= padded; run *= 2) {
    for (u32 gap = run / 2; gap != 0; gap /= 2) {
      for (u32 pair = threadIdx.x; pair < padded / 2; pair += block_threads) {
        u32 const low = 2 * pair - (pair & (gap - 1));
        u64 const first = keys[low];
        u64 const second = keys[low + gap];
        bool const ascending = (low & run) == 0;
        if ((first > second) == ascending) {
          keys[low] = second;
          keys[low + gap] = first;
        }
      }
      __syncthreads();
    }
  }

  u8* const out = &batch.output[work.out.offset];
  for (u32 i = threadIdx.x; i < work.count; i += block_threads) store_pattern(work.out.block_bytes, out, i, keys[i]);
}

}  // namespace gpudiff::kernels
