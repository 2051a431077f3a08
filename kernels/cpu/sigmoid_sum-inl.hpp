// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Runs of this many values are computed if all are below `computed_below`, as most weights are, or else looked up.
constexpr u32 sigmoid_run = 256;
constexpr std::int16_t computed_below = 0x3400;  // 0.25

/// exp(-x). For every F16 value below 0.25 it leads to the table's term, which a test checks.
HWY_INLINE hn::Vec<f32_tag> small_exponentials(hn::Vec<f32_tag> x) {
  auto const all = [](float constant) HWY_ATTR { return hn::Set(f32_tag{}, constant); };
  // Taylor's series to the seventh power. The first three terms are kept exactly, as `head` and `lost`.
  auto const half_square = hn::Mul(hn::Mul(all(0.5F), x), x);
  auto const head = hn::Add(hn::Sub(all(1), x), half_square);
  auto const lost = hn::Add(hn::Sub(hn::Sub(all(1), head), x), half_square);
  auto rest = hn::MulAdd(all(-1.0F / 2520), x, all(1.0F / 360));
  rest = hn::MulAdd(rest, x, all(-1.0F / 60));
  rest = hn::MulAdd(rest, x, all(1.0F / 12));
  rest = hn::MulAdd(rest, x, all(-1.0F / 3));
  return hn::Add(head, hn::MulAdd(hn::Mul(half_square, x), rest, lost));
}

/// Scalar loads beat gather instructions on most CPUs. Sixteen terms of at most 2^24 fit the result.
template <u32 Count>
HWY_INLINE i32 looked_up_terms(u8 const* halves, u32 first, i32 const* table) {
  i32 sum = 0;
  HWY_UNROLL(4)
  for (u32 i = 0; i < Count; i += 4) {
    u64 const four = four_halves_at(halves, first + i);
    sum +=
        (table[four & 0xFFFF] + table[static_cast<u32>(four) >> 16]) + (table[four >> 32 & 0xFFFF] + table[four >> 48]);
  }
  return sum;
}

/// Computes half of the terms while it looks up the rest, since the two use different parts of a core.
HWY_INLINE i64 small_terms(u8 const* halves, u32 count, i32 const* table) {
  f32_tag const tag;
  auto const one = hn::Set(tag, 1);
  auto computed = hn::Zero(i32_tag{});
  i64 looked_up = 0;
  for (u32 i = 0; i < count; i += 2 * lanes_of<f32_tag>) {
    auto const sigmoid = hn::Div(one, hn::Add(one, small_exponentials(load_f32<dtype::f16>(tag, halves, i))));
    // Neighbouring F32 values are one unit apart below a half, and two above.
    auto const steps = hn::Sub(hn::BitCast(i32_tag{}, sigmoid), hn::BitCast(i32_tag{}, hn::Set(tag, 0.5F)));
    computed = hn::Add(computed, hn::Add(steps, hn::Max(steps, hn::Zero(i32_tag{}))));
    looked_up += looked_up_terms<lanes_of<f32_tag>>(halves, i + lanes_of<f32_tag>, table);
  }
  return looked_up + sum_of(i32_tag{}, computed);
}

/// Adds the terms of a run of F16 patterns, unless one is NaN.
HWY_INLINE bool add_sigmoid_terms(u8 const* halves, u32 count, i32 const* table, i64& total) {
  i16_tag const tag;
  auto largest = hn::Zero(tag);
  for (u32 i = 0; i < count; i += lanes_of<i16_tag>)
    largest = hn::Max(largest, hn::And(load_halves(halves, i), hn::Set(tag, 0x7FFF)));
  if (hn::AllTrue(tag, hn::Lt(largest, hn::Set(tag, computed_below)))) {
    total += small_terms(halves, count, table);
    return true;
  }
  for (u32 i = 0; i < count; i += 16) total += looked_up_terms<16>(halves, i, table);
  return hn::AllFalse(tag, hn::Gt(largest, hn::Set(tag, f16_format::infinity)));
}

template <dtype Type>
HWY_NOINLINE bool typed_sigmoid_sum(elements a, u32 count, sigmoid_partial& result) {
  i32 const* const table = sigmoid_table();
  u32 const whole = count - count % 32;
  sigmoid_accumulator total;
  HWY_ALIGN u16 rounded[sigmoid_run];
  for (u32 first = 0; first < whole; first += sigmoid_run) {
    u32 const size = std::min(sigmoid_run, whole - first);
    hn::Rebind<hwy::float16_t, f32_tag> const half_tag;
    for (u32 i = 0; Type != dtype::f16 && i < size; i += lanes_of<f32_tag>) {
      hn::StoreU(hn::DemoteTo(half_tag, load_f32<Type>(f32_tag{}, a.data, first + i)), half_tag,
                 reinterpret_cast<hwy::float16_t*>(rounded) + i);
    }
    u8 const* const halves = Type == dtype::f16 ? a.data + sizeof(u16) * first : reinterpret_cast<u8*>(rounded);
    if (!add_sigmoid_terms(halves, size, table, total.sums.sum)) return false;
  }
  for (u32 i = whole; i < count; ++i) total.add(a.real(i), table);
  result = total.sums;
  return true;
}

inline bool sigmoid_sum(elements a, u32 count, sigmoid_partial& result) {
  return has_f16 && with_float_type(a.type, [&]<dtype Type>() { return typed_sigmoid_sum<Type>(a, count, result); });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
