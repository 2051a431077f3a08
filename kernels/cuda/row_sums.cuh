#pragma once

#include "kernels/common/row_sums.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// Each thread sums a group of eight values. The thread in whose group a row starts then adds, in order, what the later
/// threads found of that row. A row that lies in several strips is added up in the output.
__global__ void __launch_bounds__(block_threads, least_blocks) row_tiles(device_batch const batch) {
  __shared__ strip staged[2];
  __shared__ row_sums before_first_start[block_threads];
  task const& job = task_of_block(batch);
  segment const& work = job.work;
  auto* const out = reinterpret_cast<row_sums*>(&batch.output[work.out.offset]);
  u64 const length = work.row_length;
  rows_accumulator rows;
  for (u32 first = 0; first < work.count; first += strip_elements) {
    u32 const size = strip_size(work.count, first);
    elements const a = stage<false>(batch, work.a, first, size, staged[0]);
    elements const b = stage<false>(batch, work.b, first, size, staged[1]);
    u64 const start = work.first_element + first;
    u32 const from = threadIdx.x * group_values < size ? threadIdx.x * group_values : size;
    u32 const to = from + group_values < size ? from + group_values : size;
    u32 begin = from == 0 ? 0 : end_of_row(start, from - 1, to, length);
    before_first_start[threadIdx.x] = sums_of_row(a, b, from, begin, work.allowed, rows, first);
    __syncthreads();  // Every thread has left its share of a row that began before its group.
    for (u32 end = 0; begin < to; begin = end) {
      end = end_of_row(start, begin, size, length);
      row_sums sums = sums_of_row(a, b, begin, end < to ? end : to, work.allowed, rows, first);
      for (u32 other = threadIdx.x + 1; other * group_values < end; ++other)
        merge_rows(sums, before_first_start[other]);
      row_sums& place = out[(start + begin) / length - work.first_element / length];
      if (first != 0 && (start + begin) % length != 0) merge_rows(sums, place);  // Staging was the barrier.
      place = sums;
    }
  }
  rows = merge_across_block(rows);
  if (threadIdx.x == 0) batch.partials[job.result].rows = rows.tile;
}

}  // namespace gpudiff::kernels
