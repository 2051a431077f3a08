// All kernels are in one translation unit, so that the block decoders are compiled once for each architecture.
#include "kernels/cuda/tile_kernels.cuh"

#include "kernels/cuda/brackets.cuh"
#include "kernels/cuda/combine.cuh"
#include "kernels/cuda/compact_bins.cuh"
#include "kernels/cuda/histogram.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/pair_sums.cuh"
#include "kernels/cuda/row_sums.cuh"
#include "kernels/cuda/sigmoid_sum.cuh"
#include "kernels/cuda/sketch.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/survey.cuh"
#include "kernels/cuda/transform.cuh"

namespace gpudiff::kernels {
namespace {

struct launch_shape {
  void (*function)(device_batch);
  std::size_t shared_bytes;
};

template <bool Plain>
launch_shape shape_of_kind(kernel kind) {
  switch (kind) {
    case kernel::moments: return {moments_tiles<Plain>, 0};
    case kernel::pair_sums: return {pair_tiles<Plain>, 0};
    case kernel::sigmoid_sum: return {sigmoid_tiles<Plain>, 0};
    case kernel::histogram: return {histogram_tiles<Plain>, histogram_shared_bytes};
    case kernel::sort: return {sort_tiles, sort_shared_bytes};  // Sorting, not reading, takes its registers.
    case kernel::survey: return {survey_tiles<Plain>, 0};
    case kernel::combine: return {combine_tiles, 0};
    case kernel::row_pieces: return {row_piece_tiles, 0};
    case kernel::rows: return {row_tiles, 0};
    case kernel::sketch: return {sketch_tiles, 0};
    case kernel::brackets: return {bracket_tiles<Plain>, 0};
    case kernel::transform: break;
  }
  return {transform_tiles<Plain>, 0};
}

launch_shape shape_of(u32 variant) {
  auto const kind = static_cast<kernel>(variant / 2);
  return variant % 2 == 1 ? shape_of_kind<true>(kind) : shape_of_kind<false>(kind);
}

}  // namespace

u32 variant_of(segment const& work) {
  auto const is_plain = [](operand const& source) {
    return !source.blocked && source.resident != residence::scattered && is_common_float(source.type);
  };
  bool const transforms = work.kind == kernel::transform;
  bool const reads_b =
      work.kind == kernel::pair_sums || work.kind == kernel::survey || (transforms && work.op != transform_op::cast);
  bool const plain = !work.of_difference && is_plain(work.a) && (!reads_b || is_plain(work.b)) &&
                     (!transforms || has_common_types(work));
  return 2 * static_cast<u32>(work.kind) + (plain ? 1 : 0);
}

void configure_kernels() {
  for (u32 variant = 0; variant < variant_count; ++variant) {
    launch_shape const shape = shape_of(variant);
    if (shape.shared_bytes == 0) continue;  // The driver then loads it only if it is used.
    check_cuda(cudaFuncSetAttribute(reinterpret_cast<void const*>(shape.function),
                                    cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shape.shared_bytes)),
               "loading the kernels");
  }
}

void launch_tasks_async(u32 variant, device_batch const& batch, u32 count, cudaStream_t queue) {
  launch_shape const shape = shape_of(variant);
  launch_async(shape.function, count, block_threads, shape.shared_bytes, queue, batch);
}

void launch_compaction_async(device_tables const& tables, u32 count, cudaStream_t queue) {
  launch_async(compact_tables, count, block_threads, 0, queue, tables);
}

}  // namespace gpudiff::kernels
