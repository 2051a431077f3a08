#pragma once

#include <cstdint>
#include <cstring>

// Everything in kernels/common is compiled twice: by the host compiler for the CPU, and by nvcc for the device.
#ifdef __CUDACC__
#define GPUDIFF_SHARED __device__ inline
#define GPUDIFF_TABLE static __device__ const
#define GPUDIFF_UNROLL _Pragma("unroll")
#else
#define GPUDIFF_UNROLL
#define GPUDIFF_SHARED inline
#define GPUDIFF_TABLE inline constexpr
#endif

namespace gpudiff::kernels {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

template <typename To, typename From>
GPUDIFF_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Element `index` of an array that is aligned to its element size.
template <typename T>
GPUDIFF_SHARED T load_at(u8 const* data, u32 index) {
  T element;
  memcpy(&element, __builtin_assume_aligned(data + sizeof(T) * index, sizeof(T)), sizeof element);
  return element;
}

template <typename T>
GPUDIFF_SHARED void store_at(u8* data, u32 index, T element) {
  memcpy(__builtin_assume_aligned(data + sizeof(T) * index, sizeof(T)), &element, sizeof element);
}

}  // namespace gpudiff::kernels
