// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct distance_lanes {
  hn::Vec<f64_tag> max_abs = hn::Zero(f64_tag{}), sum_abs = max_abs, sum_dd = max_abs, sum_ab = max_abs;

  HWY_INLINE void add(hn::Vec<f64_tag> a, hn::Vec<f64_tag> b, hn::Vec<f64_tag> distance) {
    max_abs = hn::Max(max_abs, distance);
    sum_abs = hn::Add(sum_abs, distance);
    sum_dd = hn::MulAdd(distance, distance, sum_dd);
    sum_ab = hn::MulAdd(a, b, sum_ab);
  }
};

template <bool EvensFirst>
struct pair_lanes {
  distance_lanes even{}, odd{};
  square_lanes aa{}, bb{};

  HWY_INLINE void add(u32 k, hn::Vec<f64_tag> a, hn::Vec<f64_tag> b, hn::Vec<f64_tag> distance) {
    (k % 2 == 0 ? even : odd).add(a, b, distance);
    aa.add(EvensFirst ? k / 2 + k % 2 * 2 : k, a);
    bb.add(EvensFirst ? k / 2 + k % 2 * 2 : k, b);
  }
};

/// Of two sides of one type, `sum_aa` and `sum_bb` have the bits that `sum_of_squares` gives.
template <dtype A, dtype B, bool Tolerant>
HWY_NOINLINE pair_partial whole_pair_sums(u8 const* a, u8 const* b, u32 count, tolerance allowed) {
  f64_tag const tag;
  pair_lanes<stages_evens_first<A, B>> sums{};
  pair_counts const counts = add_pairs<A, B, Tolerant>(a, b, 0, count, allowed, sums);
  return {.changed = counts.changed,
          .non_finite = 0,
          .max_abs = max_of(tag, hn::Max(sums.even.max_abs, sums.odd.max_abs)),
          .sum_abs = sum_of(tag, hn::Add(sums.even.sum_abs, sums.odd.sum_abs)),
          .sum_dd = sum_of(tag, hn::Add(sums.even.sum_dd, sums.odd.sum_dd)),
          .sum_aa = sums.aa.total(),
          .sum_bb = sums.bb.total(),
          .sum_ab = sum_of(tag, hn::Add(sums.even.sum_ab, sums.odd.sum_ab)),
          .unequal = counts.unequal,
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
