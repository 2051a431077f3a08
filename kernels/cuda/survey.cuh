#pragma once

#include "kernels/common/survey.hpp"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

static_assert(survey_lanes == block_threads && tie_span == strip_elements, "a thread is a lane, and a strip a span");

/// Reduces each pair of tiles to a `survey_partial` or a `ties_partial`.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_blocks) survey_tiles(device_batch const batch) {
  constexpr u32 spans = tile_elements / tie_span;
  __shared__ strip staged[2];
  __shared__ survey_partial lanes[survey_lanes];
  __shared__ u32 ties[spans];
  task const& job = task_of_block(batch);
  delta_filter const filter = job.work.filter;
  if (threadIdx.x < spans) ties[threadIdx.x] = 0;  // Staging the first strip is the barrier.
  survey_partial mine{};
  for (u32 first = 0; first < job.work.count; first += strip_elements) {
    u32 const size = strip_size(job.work.count, first);
    elements const a = stage<Plain>(batch, job.work.a, first, size, staged[0]);
    elements const b = stage<Plain>(batch, job.work.b, first, size, staged[1]);
    for (u32 i = threadIdx.x; i < size; i += block_threads) {
      if (filter.kind != thinning::by_magnitude) {
        add_to_survey(mine, filter, a.real(i), b.real(i), first + i);
      } else if (magnitude_bits(single_difference(a.real(i), b.real(i))) == filter.threshold) {
        atomicAdd(&ties[first / tie_span], 1U);
      }
    }
  }
  lanes[threadIdx.x] = mine;
  __syncthreads();  // Every lane has its sums, and every tie is counted.
  partial& result = batch.partials[job.result];
  if (filter.kind == thinning::by_magnitude) {
    if (threadIdx.x < spans) result.ties.counts[threadIdx.x] = static_cast<u16>(ties[threadIdx.x]);
  } else if (threadIdx.x < 3) {
    double total = 0;
    for (survey_partial const& lane : lanes) total += lane.sums[threadIdx.x];
    result.survey.sums[threadIdx.x] = total;
  }
}

}  // namespace gpudiff::kernels
