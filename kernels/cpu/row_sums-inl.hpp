// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct row_lanes {
  hn::Vec<f64_tag> dd = hn::Zero(f64_tag{}), aa = dd, bb = dd, largest = dd, excess = dd;

  template <bool Tolerant>
  HWY_INLINE void add(hn::Vec<f64_tag> a, hn::Vec<f64_tag> b, tolerance allowed) {
    f64_tag const tag;
    auto const distance = hn::Abs(hn::Sub(b, a));
    dd = hn::MulAdd(distance, distance, dd);
    aa = hn::MulAdd(a, a, aa);
    bb = hn::MulAdd(b, b, bb);
    largest = hn::Max(largest, distance);
    if constexpr (Tolerant) {
      // Not fused, so that the limit is the same number on every backend.
      auto const limit = hn::Add(hn::Set(tag, allowed.absolute), hn::Mul(hn::Set(tag, allowed.relative), hn::Abs(a)));
      excess = hn::Max(excess, hn::Sub(distance, limit));
    }
  }
};

/// Of a whole number of pairs of vectors. Sets `largest` to the largest distance.
template <dtype A, dtype B, bool Tolerant>
HWY_INLINE row_sums whole_row_sums(u8 const* a, u8 const* b, u32 first, u32 end, tolerance allowed, double& largest) {
  f64_tag const tag;
  row_lanes even{};
  row_lanes odd{};
  for (u32 i = first; i < end; i += 2 * lanes_of<f64_tag>) {
    if constexpr (A == B) {
      f64_pair const x = load_f64_pair<A>(a, i);
      f64_pair const y = load_f64_pair<B>(b, i);
      even.add<Tolerant>(x.first, y.first, allowed);
      odd.add<Tolerant>(x.second, y.second, allowed);
    } else {
      even.add<Tolerant>(load_f64<A>(a, i), load_f64<B>(b, i), allowed);
      odd.add<Tolerant>(load_f64<A>(a, i + lanes_of<f64_tag>), load_f64<B>(b, i + lanes_of<f64_tag>), allowed);
    }
  }
  largest = max_of(tag, hn::Max(even.largest, odd.largest));
  double const excess = Tolerant ? max_of(tag, hn::Max(even.excess, odd.excess)) : largest;
  return {sum_of(tag, hn::Add(even.dd, odd.dd)), sum_of(tag, hn::Add(even.aa, odd.aa)),
          sum_of(tag, hn::Add(even.bb, odd.bb)), excess > 0 ? 1U : 0U, 0};
}

template <dtype A, dtype B, bool Tolerant>
HWY_NOINLINE bool typed_rows(segment const& work, elements a, elements b, row_sums* out, peak_partial& result) {
  // The place of the largest distance is found by going through one such span again, value by value.
  constexpr u32 span_values = 1024;
  constexpr u32 step = 2 * lanes_of<f64_tag>;
  peak_accumulator largest;
  peak_partial best_span{};
  for (u32 first = 0; first < work.count; ++out) {
    u32 const end = end_of_row(work.first_element, first, work.count, work.row_length);
    u32 const whole = end - (end - first) % step;
    *out = {};
    for (; first < whole; first = std::min(first + span_values, whole)) {
      double size = 0;
      merge_rows(*out, whole_row_sums<A, B, Tolerant>(a.data, b.data, first, std::min(first + span_values, whole),
                                                      work.allowed, size));
      if (size > best_span.size) best_span = {size, first};
    }
    // A NaN or infinity ends up in its side's squares, and finite F32 values cannot overflow those.
    if (!is_finite(out->aa + out->bb)) return false;
    if (first != end) merge_rows(*out, sums_of_row(a, b, first, end, work.allowed, largest));
    first = end;
  }
  u32& place = best_span.position;
  while (best_span.size > 0 &&
         std::abs(real_value(B, b.pattern(place)) - real_value(A, a.pattern(place))) != best_span.size)
    ++place;
  largest.merge({best_span});
  result = largest.peak;
  return true;
}

inline bool rows(segment const& work, elements a, elements b, row_sums* out, peak_partial& result) {
  return with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() {
      return (work.allowed != tolerance{} ? typed_rows<A, B, true> : typed_rows<A, B, false>)(work, a, b, out, result);
    });
  });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
