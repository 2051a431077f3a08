#pragma once

// Included before a .cu file, this lets the host compiler build it. The runtime's declarations are the toolkit's own.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's.
#define __shared__ static thread_local  // An OS thread runs one block at a time.
#define __launch_bounds__(...)

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulation {

struct thread_position {
  uint3 thread;
  uint3 block;
};

thread_position const& position();
void block_barrier(int line);
unsigned shuffle_down(unsigned word, int distance, int control, unsigned members);
void* dynamic_shared_memory();
void require_device_code();
/// What a kernel finds at an address in the caller's memory. A load that a GPU would not survive ends the process.
void const* caller_memory(std::uint64_t address, std::size_t bytes);

/// Leaves a refusal for cudaGetLastError, as a real launch does.
void launch(void const* kernel, unsigned blocks, unsigned threads, std::size_t shared_bytes, cudaStream_t queue,
            std::function<void()> body);

}  // namespace emulation

#define threadIdx (emulation::position().thread)
#define blockIdx (emulation::position().block)

inline void __syncthreads(int line = __builtin_LINE()) { emulation::block_barrier(line); }

inline unsigned atomicAdd(unsigned* address, unsigned amount) {
  return __atomic_fetch_add(address, amount, __ATOMIC_RELAXED);
}

// CUB's headers name these. They have no definition, so code that really needs one fails to link.
void __syncwarp(unsigned members = ~0U);
unsigned __ballot_sync(unsigned, int);
unsigned __shfl_sync(unsigned, unsigned, int, int = 32);
unsigned __brev(unsigned);
int __clz(int);
int __popc(unsigned);
unsigned __vmaxs2(unsigned, unsigned);
unsigned __vmaxu2(unsigned, unsigned);
unsigned __vmins2(unsigned, unsigned);
unsigned __vminu2(unsigned, unsigned);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
