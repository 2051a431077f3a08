#include "kernels/cuda/compact_bins.cuh"

#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/system_error.h>

namespace gpudiff::kernels {
namespace {

struct read_bin {
  u32 const* bins;
  __host__ __device__ used_bin operator()(u32 index) const { return {index, bins[index]}; }
};

struct is_used {
  __host__ __device__ bool operator()(used_bin const& bin) const { return bin.count != 0; }
};

/// copy_if asks for one block at a time.
struct scratch_allocator {
  using value_type = char;
  device_buffer<char>* scratch;

  [[nodiscard]] char* allocate(std::ptrdiff_t bytes) const {
    scratch->reserve(static_cast<std::size_t>(bytes));
    return scratch->get().address();
  }
  void deallocate(char* /*block*/, std::size_t /*bytes*/) const {}
};

}  // namespace

std::size_t compact_bins(device_pointer<u32> bins, u32 count, device_pointer<used_bin> out,
                         device_buffer<char>& scratch, cudaStream_t queue) {
  scratch_allocator allocator{&scratch};
#ifdef __CUDACC__
  auto const policy = thrust::cuda::par(allocator).on(queue);
#else
  check_cuda(cudaStreamSynchronize(queue), "compacting a histogram");
  auto const policy = thrust::host(allocator);
#endif
  auto const first = thrust::make_transform_iterator(thrust::counting_iterator<u32>{0}, read_bin{bins.address()});
  try {
    return static_cast<std::size_t>(thrust::copy_if(policy, first, first + count, out.address(), is_used{}) -
                                    out.address());
  } catch (thrust::system_error const& cause) {
    fail_cuda("compacting a histogram", cause.what());
  }
}

}  // namespace gpudiff::kernels
