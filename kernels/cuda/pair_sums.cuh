#pragma once

#include "kernels/common/pair_sums.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Reduces each pair of tiles to a `pair_partial`, in F64, reading each once.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_blocks) pair_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  strip& strip_a = staged[0];
  strip& strip_b = staged[1];
  task const& job = task_of_block(batch);
  tolerance const allowed = job.work.allowed;
  pair_accumulator total;
  with_type<Plain>(job.work.a.decoded_type(), [&](auto typed_a) {
    with_type<Plain>(job.work.b.decoded_type(), [&](auto typed_b) {
      for (u32 first = 0; first < job.work.count; first += strip_elements) {
        u32 const size = strip_size(job.work.count, first);
        elements const a = typed_a(stage<Plain>(batch, job.work.a, first, size, strip_a));
        elements const b = typed_b(stage<Plain>(batch, job.work.b, first, size, strip_b));
        for (u32 i = threadIdx.x; i < size; i += block_threads) total.add(a.exact(i), b.exact(i), allowed);
      }
    });
  });
  total = merge_across_block(total);
  if (threadIdx.x == 0) batch.partials[job.result].pair = total.sums;
}

}  // namespace gpudiff::kernels
