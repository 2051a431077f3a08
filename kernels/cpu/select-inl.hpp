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

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
using byte_tag = hn::ScalableTag<std::int8_t>;

/// Values are marked by the bits of one word, a byte's lane for each. Four vectors take turns in those lanes.
constexpr u32 marked_values = 64;
inline constexpr auto value_of_bit = [] {
  std::array<u8, marked_values + 1> places{};  // The last is for a word without bits.
  for (u32 bit = 0; bit < marked_values; ++bit) {
    u32 const lane = bit % lanes_of<byte_tag>;
    places[bit] = static_cast<u8>(bit - lane + lane % 4 * lanes_of<f32_tag> + lane / 4);
  }
  return places;
}();

HWY_INLINE void keep_marked(float const* values, u64 marks, float* out) {
  // So many are copied whether marked or not, since a loop's end would be mispredicted.
  constexpr u32 usual = 10;
  static_assert(usual <= bracket_slack);
  HWY_UNROLL(10)
  for (u32 i = 0; i < usual; ++i, marks &= marks - 1) *out++ = values[value_of_bit[std::countr_zero(marks)]];
  for (; marks != 0; marks &= marks - 1) *out++ = values[value_of_bit[std::countr_zero(marks)]];
}

/// `count` is whole words of marks.
HWY_NOINLINE brackets_partial keep_whole_words(float const* values, u32 count, bracket_set const& ranges, float* out,
                                               u32 room) {
  i16_tag const tag;
  std::array const low{hn::Set(tag, ranges.low[0]), hn::Set(tag, ranges.low[1]), hn::Set(tag, ranges.low[2])};
  std::array const end{hn::Set(tag, ranges.end[0]), hn::Set(tag, ranges.end[1]), hn::Set(tag, ranges.end[2])};
  std::array below{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  auto const classify = [&](float const* x, float const* y) HWY_ATTR {
    auto const upper_of_x = hn::ShiftRight<16>(hn::BitCast(i32_tag{}, hn::LoadU(f32_tag{}, x)));
    auto const key =
        flip_negatives(hn::OddEven(hn::BitCast(tag, hn::LoadU(f32_tag{}, y)), hn::BitCast(tag, upper_of_x)));
    auto inside = hn::FirstN(tag, 0);
    HWY_UNROLL(3)
    for (u32 k = 0; k < 3; ++k) {
      auto const is_below = hn::Lt(key, low[k]);
      below[k] = count_where(tag, is_below, below[k]);
      inside = hn::Or(inside, hn::AndNot(is_below, hn::Lt(key, end[k])));
    }
    return hn::BitCast(byte_tag{}, hn::VecFromMask(tag, inside));
  };
  brackets_partial result{};
  // Values are kept one step late, so that their marks are ready.
  float const* marked = values;
  u64 marks = 0;
  auto const keep = [&]() HWY_ATTR {
    u32 const place = std::exchange(result.kept, result.kept + std::popcount(marks));
    if (result.kept <= room) keep_marked(marked, marks, out + place);
  };
  for (float const* next = values; next < values + count; next += marked_values) {
    u64 next_marks = 0;
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < marked_values; i += lanes_of<byte_tag>) {
      constexpr std::size_t step = lanes_of<f32_tag>;
      auto const inside =
          hn::OddEven(classify(next + i + step, next + i + 3 * step), classify(next + i, next + i + 2 * step));
      u64 bits = 0;
      hn::StoreMaskBits(byte_tag{}, hn::MaskFromVec(inside), reinterpret_cast<u8*>(&bits));
      next_marks |= bits << i;
    }
    keep();
    marked = next;
    marks = next_marks;
  }
  if (count != 0) keep();
  static_assert(tile_elements / lanes_of<i16_tag> <= INT16_MAX);
  for (u32 k = 0; k < 3; ++k) {
    for (std::int16_t const lane : lanes_in(below[k])) result.below[k] += lane;
  }
  return result;
}
#endif

inline brackets_partial keep_bracketed(elements a, u32 count, bracket_set const& ranges, float* out, u32 room) {
  brackets_partial result{};
  u32 done = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  if (a.type == dtype::f32) {
    done = count - count % marked_values;
    result = keep_whole_words(reinterpret_cast<float const*>(a.data), done, ranges, out, room);
  }
#endif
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
    range = survey_split(values, cut);
    if (range.below == 0 || range.below == values.size()) continue;
    if (rank + 1 == range.below) {
      next = range.max;
      for (float const x : values) next = std::min(next, x < cut ? next : x);
    }
    values = side_of(values, cut, rank < range.below);
    if (rank < range.below) {
      range.max = std::nextafter(cut, range.min);
    } else {
      range.min = cut;
      rank -= range.below;
    }
  }
  if (range.min != range.max) std::ranges::sort(values);
  return {values[rank], rank + 1 < values.size() ? values[rank + 1] : next};
}

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
constexpr u32 byte_stride = 2 * lanes_of<byte_tag>;
static_assert(sort_limit / byte_stride <= UINT8_MAX);

/// The byte of a rank among some, and how many are below it and not above it.
struct ranked_byte {
  i32 byte = INT8_MIN;
  u32 below = 0;
  u32 at_most;
};

/// Finds three at once, a bit at a time, by counting the bytes below a guess. `size` is whole strides.
HWY_INLINE void find_ranked_bytes(std::array<std::int8_t const*, 3> const& bytes, u32 size,
                                  std::array<u32, 3> const& ranks, std::array<ranked_byte, 3>& found) {
  byte_tag const tag;
  for (i32 step = 128; step != 0; step /= 2) {
    auto const guess_for = [&](u32 q) HWY_ATTR { return hn::Set(tag, static_cast<std::int8_t>(found[q].byte + step)); };
    std::array const guesses{guess_for(0), guess_for(1), guess_for(2)};
    std::array below{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
    std::array more_below = below;  // One set of counters could overflow.
    for (std::size_t i = 0; i < size; i += byte_stride) {
      HWY_UNROLL(3)
      for (u32 q = 0; q < 3; ++q) {
        below[q] = count_where(tag, hn::Lt(hn::Load(tag, bytes[q] + i), guesses[q]), below[q]);
        more_below[q] =
            count_where(tag, hn::Lt(hn::Load(tag, bytes[q] + i + lanes_of<byte_tag>), guesses[q]), more_below[q]);
      }
    }
    // One sum across the lanes serves all three, in 16 bits each.
    auto const sums_for = [&](u32 q) HWY_ATTR {
      hn::RebindToUnsigned<byte_tag> const counts;
      return hn::Add(hn::SumsOf8(hn::BitCast(counts, below[q])), hn::SumsOf8(hn::BitCast(counts, more_below[q])));
    };
    u64 const totals =
        sum_of(hn::ScalableTag<u64>{},
               hn::Or(sums_for(0), hn::Or(hn::ShiftLeft<16>(sums_for(1)), hn::ShiftLeft<32>(sums_for(2)))));
    HWY_UNROLL(3)
    for (u32 q = 0; q < 3; ++q) {
      // Without branches, which would be mispredicted half of the time.
      auto const total = static_cast<u32>(totals >> 16 * q & 0xFFFF);
      u32 const fits = total <= ranks[q] ? ~0U : 0;
      found[q] = {found[q].byte + static_cast<i32>(step & fits), (total & fits) | (found[q].below & ~fits),
                  (found[q].at_most & fits) | (total & ~fits)};
    }
  }
}

/// There must be one. Counted from just above `key`, the keys up to it wrap around to the top.
HWY_NOINLINE i32 key_after(std::int16_t key, std::span<std::int16_t const> keys) {
  i16_tag const tag;
  auto const origin = hn::Set(tag, static_cast<std::int16_t>(key + 1 + INT16_MIN));
  auto least = hn::Set(tag, INT16_MAX);
  for (std::size_t i = 0; i < keys.size(); i += 2 * lanes_of<i16_tag>) {
    least = hn::Min(least, hn::Min(hn::Sub(hn::Load(tag, &keys[i]), origin),
                                   hn::Sub(hn::Load(tag, &keys[i + lanes_of<i16_tag>]), origin)));
  }
  return key + 1 + (std::ranges::min(lanes_in(least)) - INT16_MIN);
}

/// Orders the patterns as their values, and finds each quartile's upper byte and then its lower one.
template <dtype Type>
HWY_NOINLINE bool quartiles_of_halves(elements a, u32 count, quartile_partial& result) {
  i16_tag const tag;
  hn::RebindToUnsigned<i16_tag> const patterns;
  u32 const padded = (count + byte_stride - 1) / byte_stride * byte_stride;
  HWY_ALIGN std::int16_t keys[sort_limit];
  HWY_ALIGN std::int8_t upper[sort_limit];
  HWY_ALIGN std::int8_t lower[3][sort_limit];
  constexpr std::int16_t largest_finite = Type == dtype::bf16 ? 0x7F7F : 0x7BFF;
  std::memcpy(keys, a.data, count * sizeof(u16));
  std::fill(keys + count, keys + padded, largest_finite);
  auto largest = hn::Zero(tag);
  auto const key_at = [&](u32 i) HWY_ATTR {
    auto const bits = hn::Load(tag, keys + i);
    largest = hn::Max(largest, hn::And(bits, hn::Set(tag, 0x7FFF)));
    hn::Store(flip_negatives(bits), tag, keys + i);
    return hn::BitCast(patterns, flip_negatives(bits));
  };
  for (u32 i = 0; i < padded; i += lanes_of<byte_tag>) {
    // The bytes of two vectors take turns, since their order does not matter.
    auto const x = key_at(i);
    auto const y = key_at(i + lanes_of<i16_tag>);
    auto const uppers = hn::Or(hn::ShiftRight<8>(x), hn::And(y, hn::Set(patterns, 0xFF00)));
    auto const lowers = hn::Or(hn::And(x, hn::Set(patterns, 0xFF)), hn::ShiftLeft<8>(y));
    hn::Store(hn::BitCast(byte_tag{}, uppers), byte_tag{}, upper + i);
    hn::Store(hn::BitCast(byte_tag{}, hn::Xor(lowers, hn::Set(patterns, 0x8080))), byte_tag{}, lower[2] + i);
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
  }
  auto const wanted_for = [&](u32 q) HWY_ATTR { return hn::Set(byte_tag{}, static_cast<std::int8_t>(uppers[q].byte)); };
  std::array const wanted{wanted_for(0), wanted_for(1), wanted_for(2)};
  for (u32 i = 0; i < padded; i += lanes_of<byte_tag>) {
    auto const high = hn::Load(byte_tag{}, upper + i);
    auto const low = hn::Load(byte_tag{}, lower[2] + i);
    HWY_UNROLL(3)
    for (u32 q = 0; q < 3; ++q)
      hn::Store(hn::IfThenElse(hn::Eq(high, wanted[q]), low, hn::Set(byte_tag{}, INT8_MAX)), byte_tag{}, lower[q] + i);
  }
  find_ranked_bytes({lower[0], lower[1], lower[2]}, padded, ranks, lowers);

  auto const value_of = [&](i32 key) {
    return static_cast<float>(real_value(Type, static_cast<u16>(key < 0 ? key ^ 0x7FFF : key)));
  };
  for (u32 q = 0; q < 3; ++q) {
    auto const key = static_cast<std::int16_t>(256 * uppers[q].byte + lowers[q].byte + 128);
    result.values[2 * q] = result.values[2 * q + 1] = value_of(key);
    if (quartile_rank(count, 2 * q + 1) < uppers[q].below + lowers[q].at_most) continue;
    result.values[2 * q + 1] = value_of(key_after(key, {keys, padded}));
  }
  return true;
}
#endif

inline bool small_quartiles([[maybe_unused]] elements a, [[maybe_unused]] u32 count, quartile_partial& result) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  result.is_given = (a.type == dtype::bf16 && quartiles_of_halves<dtype::bf16>(a, count, result)) ||
                    (a.type == dtype::f16 && quartiles_of_halves<dtype::f16>(a, count, result));
#endif
  return result.is_given;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
