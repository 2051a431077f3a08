#pragma once

#include <cub/block/block_merge_sort.cuh>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

constexpr u32 keys_of_thread = sort_limit / block_threads;
using block_sort = cub::BlockMergeSort<u64, block_threads, keys_of_thread>;
constexpr std::size_t sort_shared_bytes = sizeof(block_sort::TempStorage);

/// Sorts each small tensor's bit patterns.
static __global__ void __launch_bounds__(block_threads, least_blocks) sort_tiles(device_batch const batch) {
  __shared__ strip staged;
  segment const& work = task_of_block(batch).work;
  u64 keys[keys_of_thread];
  for (u32 first = 0; first < sort_limit; first += strip_elements) {
    u32 const size = first < work.count ? strip_size(work.count, first) : 0;
    elements const a = size != 0 ? stage<false>(batch, work.a, first, size, staged) : elements{};
    for (u32 k = 0; k < group_values; ++k) {
      u32 const i = k * block_threads + threadIdx.x;
      keys[first / block_threads + k] = i < size ? a.pattern(i) : ~u64{0};
    }
  }
  block_sort{*dynamic_shared_memory<block_sort::TempStorage>()}.Sort(keys, [](u64 a, u64 b) { return a < b; });
  u8* const out = &batch.output[work.out.offset];
  for (u32 k = 0; k < keys_of_thread; ++k) {
    u32 const rank = threadIdx.x * keys_of_thread + k;
    if (rank < work.count) store_pattern(work.out.block_bytes, out, rank, keys[k]);
  }
  if (threadIdx.x == 0) batch.partials[task_of_block(batch).result].quartiles = {};
}

}  // namespace gpudiff::kernels
