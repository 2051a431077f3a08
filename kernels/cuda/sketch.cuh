#pragma once

#include "kernels/common/sketch.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// A bucket's values in one strip, which starts at `start` of its tensor, added to `sum` in their order.
__device__ inline double with_strip(double sum, u32 bucket, elements a, u64 start, u32 size, u64 length) {
  for (u64 row = start / length; row * length < start + size; ++row) {
    u64 const lowest = (bucket + row) % sketch_buckets;
    if (lowest >= length) {
      row += sketch_buckets - 1 - lowest;  // Rows are short, and none before that one reaches the bucket.
      continue;
    }
    u64 const from = start > row * length ? start - row * length : 0;
    u32 const row_key = sketch_key(row);
    for (u64 column = from + (lowest - from) % sketch_buckets; column < length && row * length + column < start + size;
         column += sketch_buckets)
      sum += sketch_term(a.real(static_cast<u32>(row * length + column - start)), row_key, column);
  }
  return sum;
}

/// Each thread owns four buckets, so there are no atomics, and neighbours read neighbouring values.
__global__ void __launch_bounds__(block_threads, least_blocks) sketch_tiles(device_batch const batch) {
  constexpr u32 own_buckets = sketch_buckets / block_threads;
  __shared__ strip staged;
  task const& job = task_of_block(batch);
  segment const& work = job.work;
  sketch_accumulator total;
  double sums[own_buckets] = {};
  for (u32 first = 0; first < work.count; first += strip_elements) {
    u32 const size = strip_size(work.count, first);
    elements const a = stage<false>(batch, work.a, first, size, staged);
    for (u32 i = threadIdx.x; i < size; i += block_threads) total.add(a.real(i));
    for (u32 k = 0; k < own_buckets; ++k)
      sums[k] =
          with_strip(sums[k], k * block_threads + threadIdx.x, a, work.first_element + first, size, work.row_length);
  }
  auto* const out = reinterpret_cast<double*>(&batch.output[work.out.offset]);
  for (u32 k = 0; k < own_buckets; ++k) out[k * block_threads + threadIdx.x] = sums[k];
  total = merge_across_block(total);
  if (threadIdx.x == 0) batch.partials[job.result].sketch = total.sums;
}

}  // namespace gpudiff::kernels
