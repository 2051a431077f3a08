#pragma once

#include "kernels/common/segment.hpp"
#include "kernels/cuda/resources.cuh"

// Loads from the caller's own tensors. They have no padding, and may start at any address. A load past the end, or one
// that is misaligned, would end the caller's context too.
namespace gpudiff::kernels {

template <typename Word>
__device__ Word load_resident(u64 address) {
#ifdef __CUDACC__
  return *reinterpret_cast<Word const*>(address);
#else
  return *static_cast<Word const*>(emulation::caller_memory(address, sizeof(Word)));
#endif
}

template <typename Word>
__device__ void copy_words(memory_view const& view, u64 first_byte, u32 bytes, u8* out, u32 thread, u32 threads) {
  for (u32 i = thread; i < bytes / sizeof(Word); i += threads) {
    u64 const byte = first_byte + i * sizeof(Word);
    u64 const address =
        view.rank == 0 ? view.address + byte : view.address_of(byte / view.element_bytes) + byte % view.element_bytes;
    reinterpret_cast<Word*>(out)[i] = load_resident<Word>(address);
  }
}

/// `threads` threads, of which this is number `thread`, copy some of a view's row-major bytes in the widest words that
/// every address allows. Not inlined, to keep its registers out of the kernels' loops.
static __device__ __attribute__((noinline)) void gather_resident(memory_view const& view, u64 first_byte, u32 bytes,
                                                                 u8* out, u32 thread, u32 threads) {
  u64 low_bits = view.address | first_byte | bytes | (view.rank != 0 ? view.element_bytes : 0);
  for (u32 i = 0; i < view.rank; ++i) low_bits |= static_cast<u64>(view.axes[i].step);
  if (low_bits % 4 == 0) return copy_words<u32>(view, first_byte, bytes, out, thread, threads);
  if (low_bits % 2 == 0) return copy_words<u16>(view, first_byte, bytes, out, thread, threads);
  copy_words<u8>(view, first_byte, bytes, out, thread, threads);
}

/// Whole vectors, and then the bytes that are left.
__device__ inline void copy_aligned_resident(u64 address, u32 bytes, uint4* out, u32 thread, u32 threads) {
  u32 const vectors = bytes / u32{sizeof(uint4)};
  for (u32 i = thread; i < vectors; i += threads) out[i] = load_resident<uint4>(address + i * sizeof(uint4));
  if (u32 const i = vectors * u32{sizeof(uint4)} + thread; i < bytes)
    reinterpret_cast<u8*>(out)[i] = load_resident<u8>(address + i);
}

}  // namespace gpudiff::kernels
