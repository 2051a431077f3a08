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

using half_lanes = std::array<std::int16_t, lanes_of<i16_tag>>;

HWY_INLINE half_lanes lanes_in(hn::Vec<i16_tag> vector) {
  half_lanes lanes{};
  hn::StoreU(vector, i16_tag{}, lanes.data());
  return lanes;
}

/// Makes signed order the order of a 16-bit float's values, and undoes that too.
HWY_INLINE hn::Vec<i16_tag> flip_negatives(hn::Vec<i16_tag> bits) {
  return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(i16_tag{}, 0x7FFF)));
}

/// For finite values, and without their sum: comparing patterns takes half the work of comparing F32 values.
HWY_INLINE extent extent_of_halves(elements a, u32 count) {
  i16_tag const tag;
  extent found;
  if (count == 0) return found;
  auto low = flip_negatives(load_halves(a.data, 0));
  auto high = low;
  auto zeros = hn::Zero(tag);
  for (u32 i = 0; i < count; i += stride) {
    auto const bits = load_halves(a.data, i);
    low = hn::Min(low, flip_negatives(bits));
    high = hn::Max(high, flip_negatives(bits));
    zeros = count_where(tag, hn::Eq(hn::Add(bits, bits), hn::Zero(tag)), zeros);
  }
  auto const value_of = [&](std::int16_t key) {
    return real_value(a.type, static_cast<u16>(hn::GetLane(flip_negatives(hn::Set(tag, key)))));
  };
  found.finite = count;
  for (std::int16_t const lane : lanes_in(zeros)) found.zeros += lane;  // Their sum would not fit a lane.
  found.min = value_of(std::ranges::min(lanes_in(low)));
  found.max = value_of(std::ranges::max(lanes_in(high)));
  return found;
}

template <dtype Type>
HWY_NOINLINE bool typed_sizes(elements a, u32 count, moments_partial& result) {
  u32 const whole = count - count % stride;
  power_sums sums{{0, sum_of_squares<Type>(a.data, whole), 0, 0}};
  if (!is_finite(sums.sums[1])) return false;
  extent found = Type != dtype::f32 && has_halves ? extent_of_halves(a, whole) : extent_of<Type>(a.data, whole);
  for (u32 i = whole; i < count; ++i) {
    found.add(a.real(i));
    sums.add(a.real(i), 0, 1);
  }
  result = moments_of(found, sums);
  result.pivot = 0;
  result.scale = 1;
  return true;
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
  u32 const whole = count - count % stride;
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
    f64_pair const x = load_f64_pair<Type>(a.data, i);
    add_powers(even, hn::Sub(x.first, middle));
    add_powers(odd, hn::Sub(x.second, middle));
  }
  power_sums sums{{sum_of(tag, hn::Add(even.first, odd.first)), sum_of(tag, hn::Add(even.second, odd.second)),
                   sum_of(tag, hn::Add(even.third, odd.third)), sum_of(tag, hn::Add(even.fourth, odd.fourth))}};
  for (u32 i = whole; i < count; ++i) sums.add(a.real(i), pivot, 1);
  result = moments_of(found, sums);
  result.scale = 1;
  return true;
}

inline bool moments(segment const& work, elements a, moments_partial& result) {
  return with_float_type(a.type, [&]<dtype Type>() {
    return (work.sizes_only ? typed_sizes<Type> : typed_moments<Type>)(a, work.count, result);
  });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
