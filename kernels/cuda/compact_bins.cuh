#pragma once

#include "kernels/common/portable.hpp"
#include "kernels/cuda/resources.cuh"

namespace gpudiff::kernels {

struct used_bin {
  u32 bin;
  u32 count;
};

/// Lists the bins that are not zero, in order, so that only those cross the bus. Waits for `queue`.
/// `scratch` is Thrust's working memory, kept between calls because allocating would stall every stream.
std::size_t compact_bins(device_pointer<u32> bins, u32 count, device_pointer<used_bin> out,
                         device_buffer<char>& scratch, cudaStream_t queue);

}  // namespace gpudiff::kernels
