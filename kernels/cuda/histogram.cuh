#pragma once

#include "kernels/common/histogram.hpp"
#include "kernels/common/survey.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/strips.cuh"

namespace gpudiff::kernels {

/// 65,536 bins fit no GPU's shared memory. A window of this many magnitudes of each sign stays there, which with the
/// strip is 57 KB of the 64 KB that sm_75 has: 40 binades of BF16 or F32, or 5 of F16.
constexpr u32 window_magnitudes = 5120;
constexpr std::size_t histogram_shared_bytes = 2 * window_magnitudes * sizeof(u32);
constexpr u32 sign_of_digit = table_bins / 2;

struct largest_magnitude {
  u32 digit = 0;
  __device__ void merge(largest_magnitude const& other) { digit = other.digit > digit ? other.digit : digit; }
};

/// Brings b - a into `target`. There is no room for a second strip, so the two pass through it in turn.
__device__ inline elements stage_differences(device_batch const& batch, segment const& work, u32 first, u32 size,
                                             strip& target) {
  float mine[group_values] = {};
  for (u32 side = 0; side < 2; ++side) {
    elements const source = stage<false>(batch, side == 0 ? work.a : work.b, first, size, target);
    for (u32 k = 0; k < group_values; ++k) {
      u32 const i = k * block_threads + threadIdx.x;
      if (i < size) mine[k] = single_difference(mine[k], source.real(i));
    }
  }
  __syncthreads();  // No thread still reads b.
  auto* const floats = reinterpret_cast<float*>(target.vectors);
  for (u32 k = 0; k < group_values; ++k) floats[k * block_threads + threadIdx.x] = mine[k];
  return {reinterpret_cast<u8 const*>(floats), dtype::f32, sizeof(float)};  // Each thread reads only its own.
}

/// Adds each tile's digits to its run's bins. Counts are integers, so the order of the atomics changes nothing.
template <bool Plain>
__global__ void __launch_bounds__(block_threads, least_light_blocks(Plain)) histogram_tiles(device_batch const batch) {
  __shared__ strip staged;
  __shared__ u32 window_start;
  u32* const window = dynamic_shared_memory<u32>();
  task const& job = task_of_block(batch);
  digit_query const& query = job.work.digits;
  u32* const bins = &batch.bins[std::size_t{job.first_table} * table_bins];
  for (u32 i = threadIdx.x; i < 2 * window_magnitudes; i += block_threads) window[i] = 0;

  // Weights crowd just below their largest magnitude, so the window ends at the largest of a sample.
  u32 const sample_size = job.work.count < block_threads ? job.work.count : block_threads;
  bool const of_difference = !Plain && job.work.of_difference;
  elements const sample = of_difference ? stage_differences(batch, job.work, 0, sample_size, staged)
                                        : stage<Plain>(batch, job.work.a, 0, sample_size, staged);
  largest_magnitude top;
  if (threadIdx.x < sample_size)
    top.digit = static_cast<u32>(sample.pattern(threadIdx.x) >> query.shift) % sign_of_digit;
  top = merge_across_block(top);
  if (threadIdx.x == 0) window_start = top.digit < window_magnitudes ? 0 : top.digit + 1 - window_magnitudes;

  // Repeats are counted in a register: zeros and constant tensors would otherwise contend for one bin.
  u32 repeated_bin = no_bin;
  u32 repeats = 0;
  auto const flush = [&] {
    if (repeated_bin == no_bin) return;
    u32 const place = repeated_bin % sign_of_digit - window_start;
    bool const in_window = repeated_bin < table_bins && place < window_magnitudes;
    atomicAdd(in_window ? &window[repeated_bin / sign_of_digit * window_magnitudes + place] : &bins[repeated_bin],
              repeats);
  };
  auto const count = [&](elements a, u32 i) {
    u32 const bin = bin_of(a.pattern(i), query);
    if (bin != repeated_bin) {
      flush();
      repeated_bin = bin;
      repeats = 0;
    }
    ++repeats;
  };
  if (!of_difference) for_each_element<Plain>(batch, job.work, staged, count);
  for (u32 first = 0; of_difference && first < job.work.count; first += strip_elements) {
    u32 const size = strip_size(job.work.count, first);
    elements const differences = stage_differences(batch, job.work, first, size, staged);
    for (u32 i = threadIdx.x; i < size; i += block_threads) count(differences, i);
  }
  flush();
  __syncthreads();  // The window is complete.

  for (u32 i = threadIdx.x; i < 2 * window_magnitudes; i += block_threads) {
    if (window[i] != 0) {
      atomicAdd(&bins[i / window_magnitudes * sign_of_digit + window_start + i % window_magnitudes], window[i]);
    }
  }
}

}  // namespace gpudiff::kernels
