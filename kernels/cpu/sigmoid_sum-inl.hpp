// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Adds the terms of F16 patterns, unless one is NaN. Scalar loads beat gather instructions on most CPUs.
HWY_INLINE bool add_sigmoid_terms(u16 const* patterns, u32 count, i32 const* table, i64& total) {
  i16_tag const tag;
  auto const* const data = reinterpret_cast<u8 const*>(patterns);
  auto largest = hn::Zero(tag);
  for (u32 i = 0; i < count; i += lanes_of<i16_tag>)
    largest = hn::Max(largest, hn::And(load_halves(data, i), hn::Set(tag, 0x7FFF)));
  if (!hn::AllFalse(tag, hn::Gt(largest, hn::Set(tag, f16_format::infinity)))) return false;
  auto const four_terms = [&](u32 first) {
    u64 const four = four_halves_at(data, first);
    return (table[four & 0xFFFF] + table[static_cast<u32>(four) >> 16]) +
           (table[four >> 32 & 0xFFFF] + table[four >> 48]);
  };
  i64 sum = 0;
  // Sixteen terms of at most 2^24 fit 32 bits.
  for (u32 i = 0; i < count; i += 16)
    sum += (four_terms(i) + four_terms(i + 4)) + (four_terms(i + 8) + four_terms(i + 12));
  total += sum;
  return true;
}

template <dtype Type>
HWY_NOINLINE bool typed_sigmoid_sum(elements a, u32 count, sigmoid_partial& result) {
  constexpr u32 strip = 2048;
  i32 const* const table = sigmoid_table();
  u32 const whole = count - count % 32;
  sigmoid_accumulator total;
  HWY_ALIGN u16 halves[strip];
  for (u32 first = 0; first < whole; first += strip) {
    u32 const size = std::min(strip, whole - first);
    u16 const* patterns = halves;
    if constexpr (Type == dtype::f16) {
      patterns = reinterpret_cast<u16 const*>(a.data) + first;
    } else {
      hn::Rebind<hwy::float16_t, f32_tag> const half_tag;
      for (u32 i = 0; i < size; i += lanes_of<f32_tag>) {
        hn::StoreU(hn::DemoteTo(half_tag, load_f32<Type>(f32_tag{}, a.data, first + i)), half_tag,
                   reinterpret_cast<hwy::float16_t*>(halves) + i);
      }
    }
    if (!add_sigmoid_terms(patterns, size, table, total.sums.sum)) return false;
  }
  for (u32 i = whole; i < count; ++i) total.add(a.real(i), table);
  result = total.sums;
  return true;
}

inline bool sigmoid_sum(elements a, u32 count, sigmoid_partial& result) {
  return has_f16 && with_float_type(a.type, [&]<dtype Type>() { return typed_sigmoid_sum<Type>(a, count, result); });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
