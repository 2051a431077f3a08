#pragma once

#include "kernels/common/transform.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Writes each tile's cast or difference, and counts what the output type lost.
static __global__ void __launch_bounds__(block_threads, least_blocks) transform_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  task const& job = task_of_block(batch);
  segment const& work = job.work;
  u8* const out = &batch.output[work.out.offset];
  transformer converter;
  for (u32 first = 0; first < work.count; first += strip_elements) {
    u32 const size = strip_size(work.count, first);
    elements const a = stage(batch, work.a, first, size, staged[0]);
    elements const b = work.op == transform_op::cast ? a : stage(batch, work.b, first, size, staged[1]);
    for (u32 i = threadIdx.x; i < size; i += block_threads) {
      store_pattern(work.out.block_bytes, out, first + i, converter.apply(work, a, b, i));
    }
  }
  converter = merge_across_block(converter);
  if (threadIdx.x == 0) batch.partials[job.result].loss = converter.loss;
}

}  // namespace gpudiff::kernels
