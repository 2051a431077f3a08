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

struct used_bin {
  u32 digit;
  u32 count;
};

struct device_tables {
  device_pointer<u32> bins;
  device_pointer<used_bin> used;
  /// The range of `used` that is filled, which must start empty, and then the range of each table.
  device_pointer<bins_partial> lists;
};

constexpr bool is_common_float(dtype type) { return type == dtype::bf16 || type == dtype::f16 || type == dtype::f32; }

/// Whether a transform reads one common type, after decoding, and writes one.
constexpr bool has_common_types(segment const& work) {
  return is_common_float(work.a.decoded_type()) && is_common_float(work.out.type) &&
         (work.op == transform_op::cast || work.a.decoded_type() == work.b.decoded_type());
}

/// Each kind of kernel is built twice. The plain variant takes only the common floats as they are stored, and without
/// the decoders needs far fewer registers.
constexpr u32 variant_count = 2 * kernel_count;
u32 variant_of(segment const& work);

/// Lets the kernels use the shared memory that they need on the current device.
void configure_kernels();

/// One launch for `count` tasks of a variant, however small their tensors are.
void launch_tasks_async(u32 variant, device_batch const& batch, u32 count, cudaStream_t queue);

/// Lists the bins of each table that are not zero, in order, so that only those cross the bus.
void launch_compaction_async(device_tables const& tables, u32 count, cudaStream_t queue);

}  // namespace gpudiff::kernels
