#pragma once

#include "kernels/cuda/resources.cuh"

// The spellings that only nvcc understands, beside what the CPU emulation uses in their place.
namespace gpudiff::kernels {

template <typename Arguments>
void launch_async(void (*function)(Arguments), unsigned blocks, unsigned threads, std::size_t shared_bytes,
                  cudaStream_t queue, Arguments const& arguments) {
#ifdef __CUDACC__
  function<<<blocks, threads, shared_bytes, queue>>>(arguments);
#else
  emulation::launch(reinterpret_cast<void const*>(function), blocks, threads, shared_bytes, queue,
                    [=] { function(arguments); });
#endif
  check_cuda(cudaGetLastError(), "launching a kernel");
}

template <typename T>
__device__ T* dynamic_shared_memory() {
#ifdef __CUDACC__
  extern __shared__ uint4 dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes);
#else
  return static_cast<T*>(emulation::dynamic_shared_memory());
#endif
}

}  // namespace gpudiff::kernels
