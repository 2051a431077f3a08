// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct pair_lanes {
  hn::Vec<hn::RebindToSigned<f64_tag>> changed;
  hn::Vec<f64_tag> max_abs, sum_abs, sum_dd, sum_aa, sum_bb, sum_ab;
};

template <bool Relative>
HWY_INLINE void add_pair(pair_lanes& sums, hn::Vec<f64_tag> a, hn::Vec<f64_tag> b, tolerance allowed) {
  f64_tag const tag;
  auto const distance = hn::Abs(hn::Sub(b, a));
  auto const absolute = hn::Set(tag, allowed.absolute);
  // Not fused, so that the limit is the same number on every backend.
  auto const limit = Relative ? hn::Add(absolute, hn::Mul(hn::Set(tag, allowed.relative), hn::Abs(a))) : absolute;
  sums.changed = count_where(tag, hn::Gt(distance, limit), sums.changed);
  sums.max_abs = hn::Max(sums.max_abs, distance);
  sums.sum_abs = hn::Add(sums.sum_abs, distance);
  sums.sum_dd = hn::MulAdd(distance, distance, sums.sum_dd);
  sums.sum_aa = hn::MulAdd(a, a, sums.sum_aa);
  sums.sum_bb = hn::MulAdd(b, b, sums.sum_bb);
  sums.sum_ab = hn::MulAdd(a, b, sums.sum_ab);
}

template <dtype A, dtype B, bool Relative>
HWY_NOINLINE pair_partial whole_pair_sums(u8 const* a_data, u8 const* b_data, u32 count, tolerance allowed) {
  f64_tag const tag;
  hn::RebindToSigned<f64_tag> const count_tag;
  auto const zero = hn::Zero(tag);
  pair_lanes sums{hn::Zero(count_tag), zero, zero, zero, zero, zero, zero};
  for (u32 i = 0; i < count; i += 2 * lanes_of<f64_tag>) {
    f64_pair const a = load_f64_pair<A, A != B>(a_data, i);
    f64_pair const b = load_f64_pair<B, A != B>(b_data, i);
    add_pair<Relative>(sums, a.first, b.first, allowed);
    add_pair<Relative>(sums, a.second, b.second, allowed);
  }
  return {.changed = static_cast<u64>(sum_of(count_tag, sums.changed)),
          .non_finite = 0,
          .max_abs = max_of(tag, sums.max_abs),
          .sum_abs = sum_of(tag, sums.sum_abs),
          .sum_dd = sum_of(tag, sums.sum_dd),
          .sum_aa = sum_of(tag, sums.sum_aa),
          .sum_bb = sum_of(tag, sums.sum_bb),
          .sum_ab = sum_of(tag, sums.sum_ab)};
}

template <dtype A, dtype B>
HWY_INLINE pair_partial typed_pair_sums(u8 const* a, u8 const* b, u32 count, tolerance allowed) {
  if constexpr (A == B) {
    // Copies and frozen layers are common, and a tile that differs usually does so in its first bytes.
    if (std::memcmp(a, b, std::size_t{count} * (A == dtype::f32 ? 4 : 2)) == 0) {
      double const squares = sum_of_squares<A>(a, count);
      return {0, 0, 0, 0, 0, squares, squares, squares};
    }
  }
  return (allowed.relative != 0 ? whole_pair_sums<A, B, true> : whole_pair_sums<A, B, false>)(a, b, count, allowed);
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
