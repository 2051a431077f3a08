#pragma once

#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// A block lists one table's used bins. Thrust's copy_if would do, but it waits for the count that it returns.
static __global__ void __launch_bounds__(block_threads, least_blocks) compact_tables(device_tables const tables) {
  constexpr u32 share = table_bins / block_threads;
  __shared__ u32 used_by_thread[block_threads];
  __shared__ u32 table_start;
  u32 const first_digit = threadIdx.x * share;
  u32 const* const mine = &tables.bins[std::size_t{blockIdx.x} * table_bins + first_digit];
  u32 used = 0;
  for (u32 i = 0; i < share / 4; ++i) {
    uint4 const four = reinterpret_cast<uint4 const*>(mine)[i];
    used += (four.x != 0 ? 1 : 0) + (four.y != 0 ? 1 : 0) + (four.z != 0 ? 1 : 0) + (four.w != 0 ? 1 : 0);
  }
  used_by_thread[threadIdx.x] = used;
  __syncthreads();  // Every thread has counted.
  u32 before = 0;
  for (u32 other = 0; other < threadIdx.x; ++other) before += used_by_thread[other];
  if (threadIdx.x == block_threads - 1) {
    table_start = atomicAdd(&tables.lists[0].end, before + used);
    tables.lists[blockIdx.x + 1] = {table_start, table_start + before + used};
  }
  __syncthreads();  // The table has its place.
  u32 next = table_start + before;
  for (u32 i = 0; i < share && used != 0; ++i) {
    if (mine[i] != 0) tables.used[next++] = {first_digit + i, mine[i]};
  }
}

}  // namespace gpudiff::kernels
