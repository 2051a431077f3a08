// Highway includes this file again for each instruction set. The choice among them is made here, not by libhwy,
// which Debian ships as a shared library only.
#include "kernels/cpu/vector_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/common/blocks.hpp"
#include "kernels/common/brackets.hpp"
#include "kernels/common/combine.hpp"
#include "kernels/common/histogram.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/common/packed.hpp"
#include "kernels/common/row_sums.hpp"
#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/common/sketch.hpp"
#include "kernels/common/transform.hpp"
#include "kernels/cpu/scalar_kernels.hpp"

#define HWY_IS_DEBUG_BUILD 0  // Its assertions call into libhwy.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#ifdef __aarch64__
#define HWY_BASELINE_TARGETS HWY_BASELINE_SCALAR  // Keeps the portable target, which the tests hold NEON to.
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_kernels.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
// These have no include guards: each is compiled once for every target.
#include "kernels/cpu/lanes-inl.hpp"
#include "kernels/cpu/squares-inl.hpp"
#include "kernels/cpu/blocks-inl.hpp"
#include "kernels/cpu/packed-inl.hpp"
#include "kernels/cpu/histogram-inl.hpp"
#include "kernels/cpu/moments-inl.hpp"
#include "kernels/cpu/pairs-inl.hpp"
#include "kernels/cpu/pair_sums-inl.hpp"
#include "kernels/cpu/row_pieces-inl.hpp"
#include "kernels/cpu/row_sums-inl.hpp"
#include "kernels/cpu/sigmoid_sum-inl.hpp"
#include "kernels/cpu/transform-inl.hpp"
#include "kernels/cpu/survey-inl.hpp"
#include "kernels/cpu/sketch-inl.hpp"
#include "kernels/cpu/brackets-inl.hpp"
#include "kernels/cpu/select-inl.hpp"
#include "kernels/cpu/quartiles-inl.hpp"
#include "kernels/cpu/combine-inl.hpp"
#include "kernels/cpu/product-inl.hpp"
HWY_AFTER_NAMESPACE();
// clang-format on

namespace gpudiff::kernels::HWY_NAMESPACE {

constexpr vector_kernels all_kernels(char const* target) {
  return {target,      reads,     moments,        counting_moments,  pair_sums,       row_pieces, rows,
          sigmoid_sum, transform, count_digits,   decode_blocks,     decode_packed,   drain_bins, survey,
          count_ties,  sketch,    keep_bracketed, select_neighbours, small_quartiles, combine,    multiply};
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE

#if HWY_ONCE
#include "core/cpu_features.hpp"

namespace gpudiff::kernels {

std::vector<vector_kernels> supported_vector_kernels() {
  std::vector<vector_kernels> supported;
#if HWY_TARGETS & HWY_AVX3
  if (has_avx512()) supported.push_back(N_AVX3::all_kernels("avx512"));
#endif
#if HWY_TARGETS & HWY_AVX2
  if (has_avx2()) supported.push_back(N_AVX2::all_kernels("avx2"));
#endif
#if HWY_TARGETS & HWY_NEON
  supported.push_back(N_NEON::all_kernels("neon"));  // Every 64-bit Arm has it.
#endif
  supported.push_back(HWY_STATIC_DISPATCH(all_kernels)("portable"));
  return supported;
}

vector_kernels const& best_vector_kernels() {
  static vector_kernels const best = supported_vector_kernels().front();
  return best;
}

elements vector_kernels::decode(operand const& source, u8 const* data, u32 count, float* out) const {
  if (source.packed) {
    decode_packed(*reinterpret_cast<packed_tile const*>(data), count, out);
  } else if (!decode_blocks(source.type, data, count, out)) {
    scalar_widen(source, data, count, out);
  }
  return {reinterpret_cast<u8 const*>(out), dtype::f32, sizeof(float)};
}

loss_partial vector_kernels::convert(segment const& work, elements a, elements b, u8* out) const {
  loss_partial result{};
  return transform(work, a, b, out, result) ? result : scalar_transform(work, a, b, out);
}

}  // namespace gpudiff::kernels
#endif
