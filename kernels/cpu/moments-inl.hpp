// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// The sum is in F32: it only places the pivot, and shows NaN or infinity by not being finite.
template <dtype Type>
HWY_INLINE extent extent_of(u8 const* data, u32 count) {
  f32_tag const tag;
  extent found;
  if (count == 0) return found;
  auto low = load_f32<Type>(tag, data, 0);
  auto high = low;
  auto sum = hn::Zero(tag);
  auto zeros = hn::Zero(i32_tag{});
  for (u32 i = 0; i < count; i += 2 * lanes_of<f32_tag>) {
    auto const x = load_f32<Type>(tag, data, i);
    auto const y = load_f32<Type>(tag, data, i + lanes_of<f32_tag>);
    low = hn::Min(low, hn::Min(x, y));
    high = hn::Max(high, hn::Max(x, y));
    sum = hn::Add(sum, hn::Add(x, y));
    zeros = count_where(tag, hn::Eq(x, hn::Zero(tag)), count_where(tag, hn::Eq(y, hn::Zero(tag)), zeros));
  }
  found.finite = count;
  found.zeros = static_cast<u32>(sum_of(i32_tag{}, zeros));
  found.min = hn::GetLane(hn::MinOfLanes(tag, low));
  found.max = max_of(tag, high);
  found.sum_over_tile = static_cast<double>(sum_of(tag, sum)) / tile_elements;
  return found;
}

struct power_lanes {
  hn::Vec<f64_tag> first, second, third, fourth;
};

HWY_INLINE void add_powers(power_lanes& sums, hn::Vec<f64_tag> d) {
  auto const dd = hn::Mul(d, d);
  sums.first = hn::Add(sums.first, d);
  sums.second = hn::Add(sums.second, dd);
  sums.third = hn::MulAdd(dd, d, sums.third);
  sums.fourth = hn::MulAdd(dd, dd, sums.fourth);
}

template <dtype Type>
HWY_NOINLINE bool typed_moments(elements a, u32 count, moments_partial& result) {
  u32 const whole = count - count % (2 * lanes_of<f32_tag>);
  extent found = extent_of<Type>(a.data, whole);
  if (!is_finite(found.sum_over_tile)) return false;
  for (u32 i = whole; i < count; ++i) found.add(a.real(i));

  f64_tag const tag;
  double const pivot = found.pivot();
  auto const middle = hn::Set(tag, pivot);
  // Two sets of sums, so that consecutive additions do not wait for each other.
  power_lanes even{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  power_lanes odd = even;
  for (u32 i = 0; i < whole; i += 2 * lanes_of<f64_tag>) {
    add_powers(even, hn::Sub(load_f64<Type>(a.data, i), middle));
    add_powers(odd, hn::Sub(load_f64<Type>(a.data, i + lanes_of<f64_tag>), middle));
  }
  power_sums sums{{sum_of(tag, hn::Add(even.first, odd.first)), sum_of(tag, hn::Add(even.second, odd.second)),
                   sum_of(tag, hn::Add(even.third, odd.third)), sum_of(tag, hn::Add(even.fourth, odd.fourth))}};
  for (u32 i = whole; i < count; ++i) sums.add(a.real(i), pivot, 1);
  result = moments_of(found, sums);
  result.scale = 1;
  return true;
}

inline bool moments(elements a, u32 count, moments_partial& result) {
  return with_float_type(a.type, [&]<dtype Type>() { return typed_moments<Type>(a, count, result); });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
