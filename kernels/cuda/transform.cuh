#pragma once

#include "kernels/common/transform.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Writes each tile's cast or difference, and counts what the output type lost.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_blocks) transform_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  strip& strip_a = staged[0];
  strip& strip_b = staged[1];
  task const& job = task_of_block(batch);
  segment const& work = job.work;
  u8* const out = &batch.output[work.out.offset];
  transformer converter;
  auto const walk = [&](auto typed_input, auto typed_output) {
    elements const target = typed_output(elements{out, work.out.type, work.out.block_bytes});
    segment const settings{.op = work.op, .out = {.type = target.type}, .scale = work.scale};
    for (u32 first = 0; first < work.count; first += strip_elements) {
      u32 const size = strip_size(work.count, first);
      elements const a = typed_input(stage<Plain>(batch, work.a, first, size, strip_a));
      elements const b =
          settings.op == transform_op::cast ? a : typed_input(stage<Plain>(batch, work.b, first, size, strip_b));
      for (u32 i = threadIdx.x; i < size; i += block_threads)
        store_pattern(target.width, out, first + i, converter.apply(settings, a, b, i));
    }
  };
  if (Plain || has_common_types(work)) {
    with_type<true>(work.a.decoded_type(), [&](auto typed_input) {
      with_type<true>(work.out.type, [&](auto typed_output) { walk(typed_input, typed_output); });
    });
  } else if constexpr (!Plain) {
    walk(any_type{}, any_type{});
  }
  converter = merge_across_block(converter);
  if (threadIdx.x == 0) batch.partials[job.result].loss = converter.loss;
}

}  // namespace gpudiff::kernels
