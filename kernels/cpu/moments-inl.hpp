// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

struct extent_lanes {
  hn::Vec<f32_tag> low = hn::Set(f32_tag{}, INFINITY), high = hn::Neg(low);
  hn::Vec<i32_tag> zeros = hn::Zero(i32_tag{});

  HWY_INLINE void add(hn::Vec<f32_tag> x) {
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    zeros = count_where(f32_tag{}, hn::Eq(x, hn::Zero(f32_tag{})), zeros);
  }

  /// For finite values, and without their sum.
  [[nodiscard]] HWY_INLINE extent of(u32 count) const {
    if (count == 0) return {};
    return {.finite = count,
            .zeros = static_cast<u32>(sum_of(i32_tag{}, zeros)),
            .min = hn::GetLane(hn::MinOfLanes(f32_tag{}, low)),
            .max = max_of(f32_tag{}, high)};
  }
};

template <dtype Type>
HWY_INLINE extent extent_of(u8 const* data, u32 count) {
  extent_lanes lanes{};
  HWY_UNROLL(2)
  for (u32 i = 0; i < count; i += lanes_of<f32_tag>) lanes.add(load_f32<Type>(f32_tag{}, data, i));
  return lanes.of(count);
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

/// Comparing patterns takes half the work of comparing F32 values.
HWY_INLINE extent extent_of_halves(elements a, u32 count) {
  i16_tag const tag;
  extent found;
  if (count == 0) return found;
  // Whatever signs there are, the least and the largest value are among these three patterns.
  hn::RebindToUnsigned<i16_tag> const patterns;
  auto largest_signed = load_halves(a.data, 0);
  auto largest = hn::BitCast(patterns, largest_signed);
  auto least = largest;
  auto zeros = hn::Zero(tag);
  HWY_UNROLL(2)
  for (std::size_t i = 0; i < count; i += stride) {
    auto const bits = load_halves(a.data + sizeof(u16) * i, 0);
    largest_signed = hn::Max(largest_signed, bits);
    largest = hn::Max(largest, hn::BitCast(patterns, bits));
    least = hn::Min(least, hn::BitCast(patterns, bits));
    zeros = count_where(tag, hn::Eq(hn::Add(bits, bits), hn::Zero(tag)), zeros);
  }
  auto const least_key = flip_negatives(hn::BitCast(tag, least));
  auto const low = hn::Min(flip_negatives(hn::BitCast(tag, largest)), least_key);
  auto const high = hn::Max(flip_negatives(largest_signed), least_key);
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
HWY_NOINLINE bool typed_sizes(elements a, u32 count, double const* squares, moments_partial& result) {
  u32 const whole = count - count % stride;
  power_sums sums{{0, squares != nullptr ? 0 : sum_of_squares<Type>(a.data, whole), 0, 0}};
  if (!is_finite(sums.sums[1])) return false;
  extent found = Type != dtype::f32 && has_halves ? extent_of_halves(a, whole) : extent_of<Type>(a.data, whole);
  for (u32 i = whole; i < count; ++i) {
    found.add(a.real(i));
    sums.add(a.real(i), 0, 1);
  }
  if (squares != nullptr) sums.sums[1] = *squares;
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

/// With `Counts` it also does `count_upper_halves`, whose loads and stores then overlap the arithmetic.
template <dtype Type, bool HasPivot, bool Counts = false>
HWY_NOINLINE moments_partial moments_around(elements a, u32 count, double pivot, u32* bins = nullptr) {
  f64_tag const tag;
  u32 const whole = count - count % stride;
  auto const moved = [middle = hn::Set(tag, pivot)](hn::Vec<f64_tag> x)
                         HWY_ATTR { return HasPivot ? hn::Sub(x, middle) : x; };
  extent_lanes lanes{};
  // Two sets of sums, so that consecutive additions do not wait for each other.
  power_lanes even{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  power_lanes odd = even;
  constexpr bool evens_first = Type == dtype::bf16 && has_halves;
  // F32 values need no stage, and are one strip.
  HWY_ALIGN float stage[2 * staged_values];
  u32 const strip = Type == dtype::f32 ? whole : 2 * staged_values;
  u8 const* const floats = Type == dtype::f32 ? a.data : reinterpret_cast<u8*>(stage);
  for (u32 first = 0; first < whole; first += strip) {
    u32 const size = std::min(strip, whole - first);
    for (u32 i = 0; Type != dtype::f32 && i < size; i += 2 * lanes_of<f32_tag>)
      stage_pair<Type, evens_first>(a.data, first + i, stage + i);
    for (u32 i = 0; i < size; i += stride / 2) {
      // The extent costs little here, where each sum waits for its last step.
      for (u32 k = 0; k < stride / 2; k += lanes_of<f32_tag>) lanes.add(load_f32<dtype::f32>(f32_tag{}, floats, i + k));
      u32 const place = evens_first ? i - i % stride / 2 : i;
      add_powers(even, moved(load_f64<dtype::f32>(floats, place)));
      add_powers(odd, moved(load_f64<dtype::f32>(floats, place + (evens_first ? stride / 2 : stride / 4))));
      HWY_UNROLL(4)
      for (std::size_t k = 0; Counts && k < stride / 2; k += 4) count_four_upper_halves(a.data + i + k, whole, bins);
    }
  }
  extent found = lanes.of(whole);
  power_sums sums{{sum_of(tag, hn::Add(even.first, odd.first)), sum_of(tag, hn::Add(even.second, odd.second)),
                   sum_of(tag, hn::Add(even.third, odd.third)), sum_of(tag, hn::Add(even.fourth, odd.fourth))}};
  for (u32 i = whole; i < count; ++i) {
    found.add(a.real(i));
    sums.add(a.real(i), pivot, 1);
    if constexpr (Counts) ++bins[a.pattern(i) >> digit_bits];
  }
  moments_partial result = moments_of(found, sums);
  result.pivot = pivot;
  result.scale = 1;
  return result;
}

/// Zero serves as the pivot while it is within a standard deviation of the mean, as it is for most weights.
template <dtype Type, bool Counts = false>
HWY_INLINE bool typed_moments(elements a, u32 count, moments_partial& result, u32* bins = nullptr) {
  result = moments_around<Type, false, Counts>(a, count, 0, bins);
  if (!is_finite(result.sums[1])) return false;
  if (2 * result.sums[0] * result.sums[0] > result.finite * result.sums[1])
    result = moments_around<Type, true>(a, count, std::clamp(result.sums[0] / result.finite, result.min, result.max));
  return true;
}

inline bool counting_moments(elements a, u32 count, u32* bins, moments_partial& result) {
  constexpr bool overlaps = stride >= 8;  // A step of the loop must have four values.
  if constexpr (!overlaps) scalar_count_digits(a, count, {.shift = digit_bits}, bins);
  return typed_moments<dtype::f32, overlaps>(a, count, result, bins);
}

inline bool moments(segment const& work, elements a, double const* squares, moments_partial& result) {
  return with_float_type(a.type, [&]<dtype Type>() {
    return work.sizes_only ? typed_sizes<Type>(a, work.count, squares, result)
                           : typed_moments<Type>(a, work.count, result);
  });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
