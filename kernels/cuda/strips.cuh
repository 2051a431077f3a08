#pragma once

#include <cub/block/block_reduce.cuh>

#include "kernels/common/blocks.hpp"
#include "kernels/common/elements.hpp"
#include "kernels/common/packed.hpp"
#include "kernels/cuda/resident.cuh"
#include "kernels/cuda/tile_kernels.cuh"

// A block of threads does one tile, a strip at a time. It copies the strip's raw bytes to shared memory in coalesced
// 16-byte loads and decodes them there, so every type reads global memory the same way and shares the CPU's maths.
namespace gpudiff::kernels {

/// Fixed, not tuned to the card: it sets the order of the float sums.
constexpr u32 block_threads = 256;
/// On each multiprocessor. Without this bound, ptxas spills registers to fit more on some architectures.
constexpr u32 least_blocks = 2;
/// The plain variants of the kernels that only reduce one tensor need no more than 64 registers.
constexpr u32 least_light_blocks(bool is_plain) { return is_plain ? 4 : least_blocks; }
/// A group of eight for each thread. In every type this many elements are a multiple of 16 bytes.
constexpr u32 strip_elements = block_threads * group_values;

/// Room for 8-byte elements. A block type has its F32 values in the first half and its raw bytes in the second.
struct strip {
  uint4 vectors[strip_elements * sizeof(u64) / sizeof(uint4)];
};

__device__ inline task const& task_of_block(device_batch const& batch) {
  return batch.tasks[batch.first_task + blockIdx.x];
}

__device__ inline u32 strip_size(u32 count, u32 first) {
  return count - first < strip_elements ? count - first : strip_elements;
}

/// Not inlined: it holds the decoders of all block types.
static __device__ __attribute__((noinline)) void decode_group(dtype type, u8 const* block, u32 group, float* out) {
  with_group_decoder(type, [=](auto decode) { decode(block, group, out); });
}

/// Not inlined, to keep its registers out of the kernels' loops.
static __device__ __attribute__((noinline)) void decode_packed(u8 const* tile, u32 position, u32 size, float* out) {
  decode_packed_group(*reinterpret_cast<packed_tile const*>(tile), position, size, out, decode_group);
}

/// A packed tile's parts lie apart, so each thread reads its own codes and scales from global memory.
__device__ inline elements stage_packed(u8 const* tile, u32 first, u32 size, strip& target) {
  u32 const position = threadIdx.x * group_values;
  __syncthreads();  // No thread still reads the previous strip.
  if (position < size) {
    decode_packed(tile, first + position, size - position < group_values ? size - position : group_values,
                  reinterpret_cast<float*>(target.vectors) + position);
  }
  __syncthreads();
  return {reinterpret_cast<u8 const*>(target.vectors), dtype::f32, sizeof(float)};
}

/// Brings elements `first` to `first + size` of an operand into `target`. All threads of the block must call it.
template <bool Plain>
__device__ elements stage(device_batch const& batch, operand source, u32 first, u32 size, strip& target) {
  if constexpr (Plain)
    source = {
        .offset = source.offset, .type = source.type, .block_bytes = source.block_bytes, .resident = source.resident};
  if (source.packed) return stage_packed(&batch.input[source.offset], first, size, target);
  constexpr u32 half = sizeof(strip) / sizeof(uint4) / 2;
  uint4* const raw = target.vectors + (source.blocked ? half : 0);
  __syncthreads();  // The previous strip is no longer read.
  if (source.resident != residence::in_batch) {
    auto const& tile = *reinterpret_cast<resident_tile const*>(&batch.input[source.offset]);
    u64 const first_byte = tile.first_byte + source.bytes(first);
    if (Plain || source.resident == residence::aligned) {
      copy_aligned_resident(tile.view.address + first_byte, source.bytes(size), raw, threadIdx.x, block_threads);
    } else {
      gather_resident(tile.view, first_byte, source.bytes(size), reinterpret_cast<u8*>(raw), threadIdx.x,
                      block_threads);
    }
  } else {
    auto const* const global = reinterpret_cast<uint4 const*>(&batch.input[source.offset + source.bytes(first)]);
    u32 const vectors = (source.bytes(size) + 15) / 16;  // Operands are padded, so the last load may run over.
    for (u32 i = threadIdx.x; i < vectors; i += block_threads) raw[i] = global[i];
  }
  __syncthreads();  // The strip is complete.
  if (source.blocked) {
    u32 const position = threadIdx.x * group_values;
    if (position < size) {
      u8 const* const block = reinterpret_cast<u8 const*>(raw) + position / source.block_values * source.block_bytes;
      decode_group(source.type, block, position % source.block_values / group_values,
                   reinterpret_cast<float*>(target.vectors) + position);
    }
    __syncthreads();
  }
  return {reinterpret_cast<u8 const*>(target.vectors), source.decoded_type(), source.decoded_width()};
}

/// Tells the compiler a type, so that the switches in the shared maths fold away.
template <dtype Type>
struct known_type {
  __device__ elements operator()(elements any) const { return {any.data, Type, Type == dtype::f32 ? 4U : 2U}; }
};
struct any_type {
  __device__ elements operator()(elements any) const { return any; }
};

/// Calls `body` with one of those. With `Common`, the type must be a common float.
template <bool Common, typename Body>
__device__ void with_type(dtype type, Body body) {
  if (type == dtype::bf16) {
    body(known_type<dtype::bf16>{});
  } else if (type == dtype::f16) {
    body(known_type<dtype::f16>{});
  } else if (Common || type == dtype::f32) {
    body(known_type<dtype::f32>{});
  } else if constexpr (!Common) {
    body(any_type{});
  }
}

/// Calls `visit(elements, index)` for this thread's share of operand `a`.
template <bool Plain, typename Visit>
__device__ void for_each_element(device_batch const& batch, segment const& work, strip& staged, Visit visit) {
  with_type<Plain>(work.a.decoded_type(), [&](auto typed) {
    for (u32 first = 0; first < work.count; first += strip_elements) {
      u32 const size = strip_size(work.count, first);
      elements const a = typed(stage<Plain>(batch, work.a, first, size, staged));
      for (u32 i = threadIdx.x; i < size; i += block_threads) visit(a, i);
    }
  });
}

/// Merges every thread's accumulator in a fixed order, without atomics. The result is valid in thread 0.
/// Each `Accumulator` type may be reduced once in a kernel, since its scratch memory is not fenced for reuse.
template <typename Accumulator>
__device__ Accumulator merge_across_block(Accumulator mine) {
  using reduction = cub::BlockReduce<Accumulator, block_threads>;
  __shared__ typename reduction::TempStorage scratch;
  return reduction{scratch}.Reduce(mine, [](Accumulator left, Accumulator const& right) {
    left.merge(right);
    return left;
  });
}

}  // namespace gpudiff::kernels
