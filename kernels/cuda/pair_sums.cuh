#pragma once

#include "kernels/common/pair_sums.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Reduces each pair of tiles to a `pair_partial`, in F64, reading each once. More blocks would spill.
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

/// Gives each piece of a row to one thread. A piece that lies in two strips is added up in the output.
__global__ void __launch_bounds__(block_threads, least_blocks) row_piece_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  segment const& work = task_of_block(batch).work;
  auto* const out = reinterpret_cast<piece_sums*>(&batch.output[work.out.offset]);
  u64 const length = work.row_length;
  u64 const pieces_in_row = piece_at(length, length);
  for (u32 first = 0; first < work.count; first += strip_elements) {
    u32 const size = strip_size(work.count, first);
    elements const a = stage<false>(batch, work.a, first, size, staged[0]);
    elements const b = stage<false>(batch, work.b, first, size, staged[1]);
    u64 const start = work.first_element + first;
    for (u64 piece = piece_at(start, length) + threadIdx.x; piece <= piece_at(start + size - 1, length);
         piece += block_threads) {
      u64 const column = piece % pieces_in_row * piece_values;
      u64 const begin = piece / pieces_in_row * length + column;
      u64 const end = begin + (length - column < piece_values ? length - column : piece_values) - start;
      auto const from = static_cast<u32>(begin < start ? 0 : begin - start);
      piece_sums sums =
          sums_of_piece(a, b, from, static_cast<u32>(end < size ? end : size) - from, work.allowed, threadIdx.x);
      piece_sums& place = out[piece - piece_at(work.first_element, length)];
      if (begin < start && first != 0) merge_pieces(sums, place);  // Staging this strip was the barrier.
      place = sums;
    }
  }
}

}  // namespace gpudiff::kernels
