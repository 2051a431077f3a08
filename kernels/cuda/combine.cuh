#pragma once

#include "kernels/common/combine.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

struct combine_tally {
  transformer converter;
  u64 spoiled_by = 0;  ///< as wide as the rest, since a reduction moves padding too

  __device__ void merge(combine_tally const& other) {
    converter.merge(other.converter);
    spoiled_by = other.spoiled_by > spoiled_by ? other.spoiled_by : spoiled_by;
  }
};

/// Writes each tile's blend. The inputs pass through one strip in turn, so their number is free; a thread keeps its
/// eight elements' sums in registers, and so gets twice the usual share of those.
static __global__ void __launch_bounds__(block_threads, 1) combine_tiles(device_batch const batch) {
  __shared__ strip staged;
  task const& job = task_of_block(batch);
  segment const& work = job.work;
  auto const& tile = *reinterpret_cast<combine_tile const*>(&batch.input[work.a.offset]);
  combine_rule const rule = tile.rule;
  transformer converter;
  u32 spoiled_by = 0;
  for (u32 first = 0; first < work.count; first += strip_elements) {
    u32 const size = strip_size(work.count, first);
    blend mine[group_values];
    for (u32 input = 0; input < tile.inputs; ++input) {
      elements const source = stage<false>(batch, tile.term(input).source, first, size, staged);
      combine_term const term = tile.term(input);
      with_type<false>(source.type, [&](auto typed) {
        GPUDIFF_UNROLL
        for (u32 k = 0; k < group_values; ++k) {
          u32 const i = k * block_threads + threadIdx.x;
          if (i < size) mine[k].add(rule, term, input, typed(source).real(i), first + i, spoiled_by);
        }
      });
    }
    GPUDIFF_UNROLL
    for (u32 k = 0; k < group_values; ++k) {
      u32 const i = k * block_threads + threadIdx.x;
      if (i >= size) continue;
      store_pattern(work.out.block_bytes, &batch.output[work.out.offset], first + i,
                    mine[k].pattern(rule, work.out.type, converter));
    }
  }
  combine_tally const total = merge_across_block(combine_tally{converter, spoiled_by});
  if (threadIdx.x == 0) batch.partials[job.result].combine = {total.converter.loss, static_cast<u32>(total.spoiled_by)};
}

}  // namespace gpudiff::kernels
