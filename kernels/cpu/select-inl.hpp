// Values of a given rank, without sorting. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_AVX3
/// For each mask, the lanes that it sets. GCC would copy the table of Highway's `Compress` at every call.
inline constexpr auto lanes_of_masks = [] {
  std::array<std::array<i32, lanes_of<f32_tag>>, 1U << lanes_of<f32_tag>> table{};
  for (u32 mask = 0; mask < table.size(); ++mask) {
    u32 count = 0;
    for (u32 lane = 0; lane < lanes_of<f32_tag>; ++lane) {
      if ((mask >> lane & 1U) != 0) table[mask][count++] = static_cast<i32>(lane);
    }
  }
  return table;
}();
#endif

/// Returns how many it has put at `out`, where it may write a whole vector.
HWY_INLINE u32 append_where(hn::Mask<f32_tag> wanted, hn::Vec<f32_tag> x, float* out) {
#if HWY_TARGET == HWY_AVX3
  // On Zen, the form that Highway uses waits for the last result.
  _mm512_storeu_ps(out, _mm512_mask_compress_ps(x.raw, wanted.raw, x.raw));
#else
  std::array<u8, 8> mask{};
  hn::StoreMaskBits(f32_tag{}, wanted, mask.data());
  hn::StoreU(hn::TableLookupLanes(x, hn::SetTableIndices(f32_tag{}, lanes_of_masks[mask[0]].data())), f32_tag{}, out);
#endif
  return static_cast<u32>(hn::CountTrue(f32_tag{}, wanted));
}

/// Returns how many values it has looked at: a whole number of vectors.
template <dtype Type>
HWY_NOINLINE u32 keep_whole_vectors(u8 const* data, u32 count, bracket_set const& ranges, float* out, u32 room,
                                    brackets_partial& result) {
  f32_tag const tag;
  u32 const whole = count - count % lanes_of<f32_tag>;
  // The signs of differences are cheaper than masks. With these zeros, a value at an end gives a positive one.
  auto const low_of = [&](u32 k) HWY_ATTR { return hn::Set(tag, ranges.low[k] == 0 ? -0.0F : ranges.low[k]); };
  auto const high_of = [&](u32 k) HWY_ATTR { return hn::Set(tag, ranges.high[k] + 0.0F); };
  std::array const low{low_of(0), low_of(1), low_of(2)};
  std::array const high{high_of(0), high_of(1), high_of(2)};
  std::array below{hn::Zero(i32_tag{}), hn::Zero(i32_tag{}), hn::Zero(i32_tag{})};
  constexpr u32 strip = 512;
  HWY_ALIGN float rest[strip + bracket_slack];
  u32 kept = 0;
  for (u32 first = 0; first < whole; first += strip) {
    float* const start = kept + strip <= room ? out + kept : rest;
    float* end = start;
    for (u32 i = first; i < std::min(whole, first + strip); i += lanes_of<f32_tag>) {
      auto const x = load_f32<Type>(tag, data, i);
      auto outside = hn::Set(i32_tag{}, -1);
      HWY_UNROLL(3)
      for (u32 k = 0; k < 3; ++k) {
        auto const over_low = hn::BitCast(i32_tag{}, hn::Sub(x, low[k]));
        below[k] = hn::Sub(below[k], hn::BroadcastSignBit(over_low));
        outside = hn::And(outside, hn::Or(over_low, hn::BitCast(i32_tag{}, hn::Sub(high[k], x))));
      }
      end += append_where(hn::RebindMask(tag, hn::Gt(outside, hn::Set(i32_tag{}, -1))), x, end);
    }
    auto const added = static_cast<u32>(end - start);
    if (start == rest && kept + added <= room) std::copy_n(rest, added, out + kept);
    kept += added;
  }
  for (u32 k = 0; k < 3; ++k) result.below[k] = static_cast<u32>(sum_of(i32_tag{}, below[k]));
  result.kept = kept;
  return whole;
}

inline brackets_partial keep_bracketed(elements a, u32 count, bracket_set const& ranges, float* out, u32 room) {
  brackets_partial result{};
  u32 done = 0;
  with_float_type(a.type, [&]<dtype Type>() {
    done = keep_whole_vectors<Type>(a.data, count, ranges, out, room, result);
    return true;
  });
  for (; done < count; ++done) {
    auto const x = static_cast<float>(a.real(done));
    if (count_for_brackets(x, ranges, result)) out[std::min(result.kept++, room)] = x;
  }
  return result;
}

struct split_survey {
  std::size_t below;
  float min, max;
};

HWY_INLINE split_survey survey_split(std::span<float const> values, float cut) {
  f32_tag const tag;
  auto below = hn::Zero(i32_tag{});
  auto low = hn::Set(tag, INFINITY);
  auto high = hn::Neg(low);
  std::size_t i = 0;
  for (; i + lanes_of<f32_tag> <= values.size(); i += lanes_of<f32_tag>) {
    auto const x = hn::LoadU(tag, &values[i]);
    below = count_where(tag, hn::Lt(x, hn::Set(tag, cut)), below);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
  }
  split_survey found{static_cast<std::size_t>(sum_of(i32_tag{}, below)), hn::GetLane(hn::MinOfLanes(tag, low)),
                     max_of(tag, high)};
  for (float const x : values.subspan(i))
    found = {found.below + (x < cut ? 1 : 0), std::min(found.min, x), std::max(found.max, x)};
  return found;
}

/// Moves the values on one side of the cut to the front.
HWY_INLINE std::span<float> side_of(std::span<float> values, float cut, bool is_lower) {
  f32_tag const tag;
  std::size_t kept = 0;
  std::size_t i = 0;
  auto const others = hn::FirstN(tag, is_lower ? 0 : lanes_of<f32_tag>);
  for (; i + lanes_of<f32_tag> <= values.size(); i += lanes_of<f32_tag>) {
    auto const x = hn::LoadU(tag, &values[i]);
    kept += append_where(hn::Xor(hn::Lt(x, hn::Set(tag, cut)), others), x, &values[kept]);
  }
  for (float const x : values.subspan(i)) {
    values[kept] = x;
    kept += (x < cut) == is_lower ? 1 : 0;
  }
  return values.first(kept);
}

/// Halves the range of values that holds the rank, and drops the other half, until few are left.
inline std::array<float, 2> select_neighbours(std::span<float> values, std::size_t rank) {
  constexpr std::size_t few = 24;
  split_survey range = survey_split(values, 0);
  float next = range.max;  // The least of those that were dropped above, once there are any.
  while (values.size() > few && range.min != range.max) {
    float const cut = std::max(range.min / 2 + range.max / 2, std::nextafter(range.min, range.max));
    std::size_t const below = survey_split(values, cut).below;
    if (rank + 1 == below) {
      next = range.max;
      for (float const x : values) next = std::min(next, x < cut ? next : x);
    }
    values = side_of(values, cut, rank < below);
    if (rank >= below) rank -= below;
    range = survey_split(values, 0);
  }
  if (range.min != range.max) std::ranges::sort(values);
  return {values[rank], rank + 1 < values.size() ? values[rank + 1] : next};
}

using byte_tag = hn::ScalableTag<std::int8_t>;

/// The byte of a rank among some, and how many are below it and not above it.
struct ranked_byte {
  i32 byte = INT8_MIN;
  u32 below = 0;
  u32 at_most;
};

/// Finds three at once, a bit at a time, by counting the bytes below a guess. `size` is whole vectors.
HWY_INLINE void find_ranked_bytes(std::array<std::int8_t const*, 3> const& bytes, u32 size,
                                  std::array<u32, 3> const& ranks, std::array<ranked_byte, 3>& found) {
  byte_tag const tag;
  for (i32 step = 128; step != 0; step /= 2) {
    auto const guess_for = [&](u32 q) HWY_ATTR { return hn::Set(tag, static_cast<std::int8_t>(found[q].byte + step)); };
    std::array const guesses{guess_for(0), guess_for(1), guess_for(2)};
    std::array<std::size_t, 3> below{};
    for (std::size_t i = 0; i < size; i += lanes_of<byte_tag>) {
      HWY_UNROLL(3)
      for (u32 q = 0; q < 3; ++q) below[q] += hn::CountTrue(tag, hn::Lt(hn::Load(tag, bytes[q] + i), guesses[q]));
    }
    HWY_UNROLL(3)
    for (u32 q = 0; q < 3; ++q) {
      // Without branches, which would be mispredicted half of the time.
      auto const total = static_cast<u32>(below[q]);
      u32 const fits = total <= ranks[q] ? ~0U : 0;
      found[q] = {found[q].byte + static_cast<i32>(step & fits), (total & fits) | (found[q].below & ~fits),
                  (found[q].at_most & fits) | (total & ~fits)};
    }
  }
}

/// Orders the patterns as their values, and finds each quartile's upper byte and then its lower one.
template <dtype Type>
HWY_NOINLINE bool quartiles_of_halves(elements a, u32 count, quartile_partial& result) {
  i16_tag const tag;
  hn::Rebind<std::int8_t, i16_tag> const narrow;
  u32 const padded = (count + lanes_of<byte_tag> - 1) / lanes_of<byte_tag> * lanes_of<byte_tag>;
  HWY_ALIGN std::int16_t keys[sort_limit];
  HWY_ALIGN std::int8_t upper[sort_limit];
  HWY_ALIGN std::int8_t lower[3][sort_limit];
  constexpr std::int16_t largest_finite = Type == dtype::bf16 ? 0x7F7F : 0x7BFF;
  std::memcpy(keys, a.data, count * sizeof(u16));
  std::fill(keys + count, keys + padded, largest_finite);
  auto largest = hn::Zero(tag);
  for (u32 i = 0; i < padded; i += lanes_of<i16_tag>) {
    auto const bits = hn::Load(tag, keys + i);
    auto const key = flip_negatives(bits);
    largest = hn::Max(largest, hn::And(bits, hn::Set(tag, 0x7FFF)));
    hn::Store(key, tag, keys + i);
    hn::Store(hn::DemoteTo(narrow, hn::ShiftRight<8>(key)), narrow, upper + i);
    hn::Store(hn::DemoteTo(narrow, hn::Sub(hn::And(key, hn::Set(tag, 255)), hn::Set(tag, 128))), narrow, lower[2] + i);
  }
  if (!hn::AllFalse(tag, hn::Gt(largest, hn::Set(tag, largest_finite)))) return false;

  std::array<u32, 3> ranks{};
  std::array<ranked_byte, 3> uppers{};
  for (u32 q = 0; q < 3; ++q) {
    ranks[q] = static_cast<u32>(quartile_rank(count, 2 * q));
    uppers[q].at_most = padded;
  }
  find_ranked_bytes({upper, upper, upper}, padded, ranks, uppers);
  std::array<ranked_byte, 3> lowers{};
  for (u32 q = 0; q < 3; ++q) {
    ranks[q] -= uppers[q].below;
    lowers[q].at_most = uppers[q].at_most - uppers[q].below;
    auto const wanted = hn::Set(byte_tag{}, static_cast<std::int8_t>(uppers[q].byte));
    for (u32 i = 0; i < padded; i += lanes_of<byte_tag>) {
      hn::Store(hn::IfThenElse(hn::Eq(hn::Load(byte_tag{}, upper + i), wanted), hn::Load(byte_tag{}, lower[2] + i),
                               hn::Set(byte_tag{}, INT8_MAX)),
                byte_tag{}, lower[q] + i);
    }
  }
  find_ranked_bytes({lower[0], lower[1], lower[2]}, padded, ranks, lowers);

  auto const value_of = [&](i32 key) {
    return static_cast<float>(real_value(Type, static_cast<u16>(key < 0 ? key ^ 0x7FFF : key)));
  };
  for (u32 q = 0; q < 3; ++q) {
    auto const key = static_cast<std::int16_t>(256 * uppers[q].byte + lowers[q].byte + 128);
    result.values[2 * q] = result.values[2 * q + 1] = value_of(key);
    if (quartile_rank(count, 2 * q + 1) < uppers[q].below + lowers[q].at_most) continue;
    auto const highest = hn::Set(tag, INT16_MAX);
    auto next = highest;
    for (u32 i = 0; i < padded; i += lanes_of<i16_tag>) {
      auto const x = hn::Load(tag, keys + i);
      next = hn::Min(next, hn::IfThenElse(hn::Gt(x, hn::Set(tag, key)), x, highest));
    }
    result.values[2 * q + 1] = value_of(std::ranges::min(lanes_in(next)));
  }
  return true;
}

inline bool small_quartiles([[maybe_unused]] elements a, [[maybe_unused]] u32 count, quartile_partial& result) {
  if constexpr (!is_portable) {
    result.is_given = (a.type == dtype::bf16 && quartiles_of_halves<dtype::bf16>(a, count, result)) ||
                      (a.type == dtype::f16 && quartiles_of_halves<dtype::f16>(a, count, result));
  }
  return result.is_given;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
