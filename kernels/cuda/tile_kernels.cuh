#pragma once

#include "kernels/common/segment.hpp"
#include "kernels/cuda/resources.cuh"

namespace gpudiff::kernels {

/// A segment as the device sees it.
struct task {
  segment work;
  u32 result;       ///< index in `partials`
  u32 first_table;  ///< of a histogram, in `bins`
};

/// One batch on the device. Block `i` of a launch does `tasks[first_task + i]`.
struct device_batch {
  device_pointer<task> tasks;
  u32 first_task;
  device_pointer<u8> input;
  device_pointer<u8> output;
  device_pointer<partial> partials;
  device_pointer<u32> bins;
  device_pointer<i32> sigmoid_terms;
};

/// Lets the kernels use the shared memory that they need on the current device.
void configure_kernels();

/// One launch for `count` tasks of a kind, however small their tensors are.
void launch_tasks_async(kernel kind, device_batch const& batch, u32 count, cudaStream_t queue);

}  // namespace gpudiff::kernels
