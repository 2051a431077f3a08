// Quartiles of a small tensor of 16-bit floats, without sorting. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
inline bool small_quartiles(elements /*a*/, u32 /*count*/, quartile_partial& /*result*/) { return false; }
#else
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

inline bool small_quartiles(elements a, u32 count, quartile_partial& result) {
  result.is_given = (a.type == dtype::bf16 && quartiles_of_halves<dtype::bf16>(a, count, result)) ||
                    (a.type == dtype::f16 && quartiles_of_halves<dtype::f16>(a, count, result));
  return result.is_given;
}
#endif

}  // namespace gpudiff::kernels::HWY_NAMESPACE
