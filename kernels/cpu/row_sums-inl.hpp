// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct row_lanes {
  struct sums {
    hn::Vec<f64_tag> dd = hn::Zero(f64_tag{}), aa = dd, bb = dd, largest = dd;
  };
  sums even{}, odd{};

  HWY_INLINE void add(u32 k, hn::Vec<f64_tag> a, hn::Vec<f64_tag> b, hn::Vec<f64_tag> distance) {
    sums& own = k % 2 == 0 ? even : odd;
    own.dd = hn::MulAdd(distance, distance, own.dd);
    own.aa = hn::MulAdd(a, a, own.aa);
    own.bb = hn::MulAdd(b, b, own.bb);
    own.largest = hn::Max(own.largest, distance);
  }
};

/// Of whole strides. The peak that it gives `spans` has the position of `first`.
template <dtype A, dtype B, bool Tolerant>
HWY_NOINLINE row_sums sums_of_span(u8 const* a, u8 const* b, u32 first, u32 end, tolerance allowed,
                                   rows_accumulator& spans) {
  f64_tag const tag;
  row_lanes lanes{};
  u32 const changed = add_pairs<A, B, Tolerant>(a, b, first, end, allowed, lanes).changed;
  spans.merge({{max_of(tag, hn::Max(lanes.even.largest, lanes.odd.largest)), first, changed, 0}});
  return {sum_of(tag, hn::Add(lanes.even.dd, lanes.odd.dd)), sum_of(tag, hn::Add(lanes.even.aa, lanes.odd.aa)),
          sum_of(tag, hn::Add(lanes.even.bb, lanes.odd.bb)), changed != 0 ? 1U : 0U, 0};
}

template <dtype A, dtype B, bool Tolerant>
HWY_NOINLINE bool typed_rows(segment const& work, elements a, elements b, row_sums* out, rows_partial& result) {
  // The place of the largest distance is found by going through one such span again, value by value.
  constexpr u32 span_values = 1024;
  rows_accumulator spans;
  rows_accumulator remainders;
  for (u32 first = 0; first < work.count; ++out) {
    u32 const end = end_of_row(work.first_element, first, work.count, work.row_length);
    u32 const whole = end - (end - first) % stride;
    *out = {};
    for (; first < whole; first = std::min(first + span_values, whole)) {
      merge_rows(*out, sums_of_span<A, B, Tolerant>(a.data, b.data, first, std::min(first + span_values, whole),
                                                    work.allowed, spans));
    }
    // A NaN or infinity ends up in its side's squares, and finite F32 values cannot overflow those.
    if (!is_finite(out->aa + out->bb)) return false;
    if (first != end) merge_rows(*out, sums_of_row(a, b, first, end, work.allowed, remainders));
    first = end;
  }
  u32& place = spans.tile.peak_position;
  while (spans.tile.peak > 0 &&
         std::abs(real_value(B, b.pattern(place)) - real_value(A, a.pattern(place))) != spans.tile.peak)
    ++place;
  spans.merge(remainders);
  result = spans.tile;
  return true;
}

inline bool rows(segment const& work, elements a, elements b, row_sums* out, rows_partial& result) {
  return with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() {
      return (work.allowed != tolerance{} ? typed_rows<A, B, true> : typed_rows<A, B, false>)(work, a, b, out, result);
    });
  });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
