// The loop over two tiles that the pair sums and the row sums share. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

template <dtype A, dtype B>
constexpr bool stages_evens_first = (A == dtype::bf16 && B == dtype::bf16 && has_halves);

struct pair_counts {
  u32 changed, unequal;
};

/// Calls `sums.add(k, a, b, distance)` for each vector of whole strides, where `k` is its place in its stride.
template <dtype A, dtype B, bool Tolerant, typename Sums>
HWY_INLINE pair_counts add_pairs(u8 const* a_data, u8 const* b_data, u32 start, u32 end, tolerance allowed,
                                 Sums& sums) {
  f64_tag const tag;
  auto unequal = hn::Zero(i32_tag{});
  auto beyond = hn::Zero(hn::RebindToSigned<f64_tag>{});
  HWY_ALIGN float a_stage[staged_values];
  HWY_ALIGN float b_stage[staged_values];
  for (u32 first = start; first < end; first += staged_values) {
    u32 const size = std::min(staged_values, end - first);
    for (u32 i = 0; i < size; i += 2 * lanes_of<f32_tag>) {
      f32_pair const a = stage_pair<A, stages_evens_first<A, B>>(a_data, first + i, a_stage + i);
      f32_pair const b = stage_pair<B, stages_evens_first<A, B>>(b_data, first + i, b_stage + i);
      unequal = count_where(f32_tag{}, hn::Ne(a.first, b.first), unequal);
      unequal = count_where(f32_tag{}, hn::Ne(a.second, b.second), unequal);
    }
    u8 const* const left = A == dtype::f32 ? a_data + sizeof(float) * first : reinterpret_cast<u8*>(a_stage);
    u8 const* const right = B == dtype::f32 ? b_data + sizeof(float) * first : reinterpret_cast<u8*>(b_stage);
    for (u32 i = 0; i < size; i += stride) {
      HWY_UNROLL(4)
      for (u32 k = 0; k < 4; ++k) {
        auto const a = load_f64<dtype::f32>(left, i + k * lanes_of<f64_tag>);
        auto const b = load_f64<dtype::f32>(right, i + k * lanes_of<f64_tag>);
        auto const distance = hn::Abs(hn::Sub(b, a));
        sums.add(k, a, b, distance);
        if constexpr (Tolerant) {
          // Not fused, so that the limit is the same number on every backend.
          auto const limit =
              hn::Add(hn::Set(tag, allowed.absolute), hn::Mul(hn::Set(tag, allowed.relative), hn::Abs(a)));
          beyond = count_where(tag, hn::Gt(distance, limit), beyond);
        }
      }
    }
  }
  auto const unequal_count = static_cast<u32>(sum_of(i32_tag{}, unequal));
  return {Tolerant ? static_cast<u32>(sum_of(hn::RebindToSigned<f64_tag>{}, beyond)) : unequal_count, unequal_count};
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
