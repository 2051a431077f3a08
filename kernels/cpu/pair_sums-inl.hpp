// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

template <dtype A, dtype B, bool Relative>
HWY_NOINLINE pair_partial whole_pair_sums(u8 const* a_data, u8 const* b_data, u32 count, tolerance allowed) {
  f64_tag const tag;
  hn::RebindToSigned<f64_tag> const count_tag;
  auto const absolute = hn::Set(tag, allowed.absolute);
  auto const relative = hn::Set(tag, allowed.relative);
  auto changed = hn::Zero(count_tag);
  auto max_abs = hn::Zero(tag);
  auto sum_abs = hn::Zero(tag);
  auto sum_dd = hn::Zero(tag);
  auto sum_aa = hn::Zero(tag);
  auto sum_bb = hn::Zero(tag);
  auto sum_ab = hn::Zero(tag);
  for (u32 i = 0; i < count; i += lanes_of<f64_tag>) {
    auto const a = load_f64<A>(a_data, i);
    auto const b = load_f64<B>(b_data, i);
    auto const distance = hn::Abs(hn::Sub(b, a));
    // Not fused, so that the limit is the same number on every backend.
    auto const limit = Relative ? hn::Add(absolute, hn::Mul(relative, hn::Abs(a))) : absolute;
    changed = count_where(tag, hn::Gt(distance, limit), changed);
    max_abs = hn::Max(max_abs, distance);
    sum_abs = hn::Add(sum_abs, distance);
    sum_dd = hn::MulAdd(distance, distance, sum_dd);
    sum_aa = hn::MulAdd(a, a, sum_aa);
    sum_bb = hn::MulAdd(b, b, sum_bb);
    sum_ab = hn::MulAdd(a, b, sum_ab);
  }
  return {.changed = static_cast<u64>(sum_of(count_tag, changed)),
          .non_finite = 0,
          .max_abs = max_of(tag, max_abs),
          .sum_abs = sum_of(tag, sum_abs),
          .sum_dd = sum_of(tag, sum_dd),
          .sum_aa = sum_of(tag, sum_aa),
          .sum_bb = sum_of(tag, sum_bb),
          .sum_ab = sum_of(tag, sum_ab)};
}

inline bool pair_sums(segment const& work, elements a, elements b, pair_partial& result) {
  u32 const whole = work.count - work.count % lanes_of<f64_tag>;
  pair_accumulator total;
  bool const known = with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() {
      total.sums = work.allowed.relative == 0 ? whole_pair_sums<A, B, false>(a.data, b.data, whole, work.allowed)
                                              : whole_pair_sums<A, B, true>(a.data, b.data, whole, work.allowed);
      return true;
    });
  });
  // A NaN or infinity on either side ends up in this sum, and finite F32 values cannot overflow it.
  if (!known || !is_finite(total.sums.sum_abs)) return false;
  for (u32 i = whole; i < work.count; ++i) total.add(a.exact(i), b.exact(i), work.allowed);
  result = total.sums;
  return true;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
