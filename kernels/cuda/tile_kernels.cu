// All kernels are in one translation unit, so that the block decoders are compiled once for each architecture.
#include "kernels/cuda/tile_kernels.cuh"

#include "kernels/cuda/histogram.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/pair_sums.cuh"
#include "kernels/cuda/sigmoid_sum.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/transform.cuh"

namespace gpudiff::kernels {
namespace {

struct launch_shape {
  void (*function)(device_batch);
  std::size_t shared_bytes;
};

launch_shape shape_of(kernel kind) {
  switch (kind) {
    case kernel::moments: return {moments_tiles, 0};
    case kernel::pair_sums: return {pair_tiles, 0};
    case kernel::sigmoid_sum: return {sigmoid_tiles, 0};
    case kernel::histogram: return {histogram_tiles, histogram_shared_bytes};
    case kernel::sort: return {sort_tiles, sort_shared_bytes};
    case kernel::transform: break;
  }
  return {transform_tiles, 0};
}

}  // namespace

void configure_kernels() {
  for (u32 kind = 0; kind < kernel_count; ++kind) {
    launch_shape const shape = shape_of(static_cast<kernel>(kind));
    check_cuda(cudaFuncSetAttribute(reinterpret_cast<void const*>(shape.function),
                                    cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shape.shared_bytes)),
               "loading the kernels");
  }
}

void launch_tasks_async(kernel kind, device_batch const& batch, u32 count, cudaStream_t queue) {
  launch_shape const shape = shape_of(kind);
  launch_async(shape.function, count, block_threads, shape.shared_bytes, queue, batch);
}

}  // namespace gpudiff::kernels
