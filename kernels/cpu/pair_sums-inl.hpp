// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct distance_lanes {
  hn::Vec<f64_tag> max_abs = hn::Zero(f64_tag{}), sum_abs = max_abs, sum_dd = max_abs, sum_ab = max_abs;

  HWY_INLINE hn::Vec<f64_tag> add(hn::Vec<f64_tag> a, hn::Vec<f64_tag> b) {
    auto const distance = hn::Abs(hn::Sub(b, a));
    max_abs = hn::Max(max_abs, distance);
    sum_abs = hn::Add(sum_abs, distance);
    sum_dd = hn::MulAdd(distance, distance, sum_dd);
    sum_ab = hn::MulAdd(a, b, sum_ab);
    return distance;
  }
};

/// Of two sides of one type, `sum_aa` and `sum_bb` have the bits that `sum_of_squares` gives.
template <dtype A, dtype B, bool Tolerant>
HWY_NOINLINE pair_partial whole_pair_sums(u8 const* a_data, u8 const* b_data, u32 count, tolerance allowed) {
  constexpr bool evens_first = A == dtype::bf16 && B == dtype::bf16 && has_halves;
  f64_tag const tag;
  auto unequal = hn::Zero(i32_tag{});
  auto beyond = hn::Zero(hn::RebindToSigned<f64_tag>{});
  distance_lanes even{};
  distance_lanes odd{};
  square_lanes aa{};
  square_lanes bb{};
  HWY_ALIGN float a_stage[staged_values];
  HWY_ALIGN float b_stage[staged_values];
  for (u32 first = 0; first < count; first += staged_values) {
    u32 const size = std::min(staged_values, count - first);
    for (u32 i = 0; i < size; i += 2 * lanes_of<f32_tag>) {
      f32_pair const a = stage_pair<A, evens_first>(a_data, first + i, a_stage + i);
      f32_pair const b = stage_pair<B, evens_first>(b_data, first + i, b_stage + i);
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
        auto const distance = (k % 2 == 0 ? even : odd).add(a, b);
        aa.add(evens_first ? k / 2 + k % 2 * 2 : k, a);
        bb.add(evens_first ? k / 2 + k % 2 * 2 : k, b);
        if constexpr (Tolerant) {
          // Not fused, so that the limit is the same number on every backend.
          auto const limit =
              hn::Add(hn::Set(tag, allowed.absolute), hn::Mul(hn::Set(tag, allowed.relative), hn::Abs(a)));
          beyond = count_where(tag, hn::Gt(distance, limit), beyond);
        }
      }
    }
  }
  return {.changed =
              static_cast<u64>(Tolerant ? sum_of(hn::RebindToSigned<f64_tag>{}, beyond) : sum_of(i32_tag{}, unequal)),
          .non_finite = 0,
          .max_abs = max_of(tag, hn::Max(even.max_abs, odd.max_abs)),
          .sum_abs = sum_of(tag, hn::Add(even.sum_abs, odd.sum_abs)),
          .sum_dd = sum_of(tag, hn::Add(even.sum_dd, odd.sum_dd)),
          .sum_aa = aa.total(),
          .sum_bb = bb.total(),
          .sum_ab = sum_of(tag, hn::Add(even.sum_ab, odd.sum_ab)),
          .unequal = static_cast<u64>(sum_of(i32_tag{}, unequal)),
          .unequal_non_finite = 0};
}

template <dtype A, dtype B>
HWY_INLINE pair_partial typed_pair_sums(u8 const* a, u8 const* b, u32 count, tolerance allowed) {
  if constexpr (A == B) {
    // Copies and frozen layers are common, and a tile that differs usually does so in its first bytes.
    if (std::memcmp(a, b, std::size_t{count} * (A == dtype::f32 ? 4 : 2)) == 0) {
      double const squares = sum_of_squares<A>(a, count);
      return {0, 0, 0, 0, 0, squares, squares, squares, 0, 0};
    }
  }
  return (allowed != tolerance{} ? whole_pair_sums<A, B, true> : whole_pair_sums<A, B, false>)(a, b, count, allowed);
}

inline bool pair_sums(segment const& work, elements a, elements b, pair_partial& result) {
  u32 const whole = work.count - work.count % stride;
  pair_accumulator total;
  bool const known = with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() {
      total.sums = typed_pair_sums<A, B>(a.data, b.data, whole, work.allowed);
      return true;
    });
  });
  // A NaN or infinity ends up in its side's squares, and finite F32 values cannot overflow those.
  if (!known || !is_finite(total.sums.sum_aa + total.sums.sum_bb)) return false;
  for (u32 i = whole; i < work.count; ++i) total.add(a.exact(i), b.exact(i), work.allowed);
  result = total.sums;
  return true;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
