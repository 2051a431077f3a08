// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// One bit for each lane, lowest first.
template <typename Tag>
HWY_INLINE u64 bits_of_mask(Tag tag, hn::Mask<Tag> mask) {
  u64 bits = 0;
  hn::StoreMaskBits(tag, mask, reinterpret_cast<u8*>(&bits));
  return bits;
}

/// Which of 64 patterns have a wanted upper half. Each two vectors share one, so their bits alternate.
template <std::size_t Prefixes>
HWY_INLINE u64 find_prefixes(u32 const* patterns, std::array<u16, Prefixes> const& wanted) {
  hn::ScalableTag<u32> const tag;
  hn::ScalableTag<u16> const halves;
  u64 found = 0;
  HWY_UNROLL(8)
  for (u32 i = 0; i < 64; i += stride) {
    auto const uppers =
        hn::BitCast(halves, hn::OrAnd(hn::ShiftRight<digit_bits>(hn::LoadU(tag, patterns + i)),
                                      hn::LoadU(tag, patterns + i + stride / 2), hn::Set(tag, 0xFFFF0000)));
    auto least = hn::Xor(uppers, hn::Set(halves, wanted[0]));
    HWY_UNROLL(6)
    for (u32 k = 1; k < Prefixes; ++k) least = hn::Min(least, hn::Xor(uppers, hn::Set(halves, wanted[k])));
    found |= bits_of_mask(halves, hn::Eq(least, hn::Zero(halves))) << i;
  }
  return found;
}

/// Few patterns have a wanted prefix, so vectors find them and scalar code counts them.
template <std::size_t Prefixes>
HWY_NOINLINE void count_low_digits(u32 const* patterns, u32 count, digit_query const& query, u32* bins) {
  constexpr u32 strip = 4096;
  constexpr u32 noted_at_once = 4;
  std::array<u16, Prefixes> wanted{};
  for (u32 k = 0; k < Prefixes; ++k) wanted[k] = static_cast<u16>(query.prefixes[std::min(k, query.prefix_count - 1)]);
  std::array<u32, strip + noted_at_once> hits;  // NOLINT(*-member-init): written before it is read.
  for (u32 start = 0; start < count; start += strip) {
    u32* end = hits.data();
    for (u32 first = start; first < std::min(start + strip, count); first += 64) {
      u64 found = find_prefixes(patterns + first, wanted);
      // Several are noted whether or not there are as many, since a branch on each would be mispredicted.
      u32* next = std::exchange(end, end + std::popcount(found));
      do {
        HWY_UNROLL(4)
        for (u32 k = 0; k < noted_at_once; ++k, found &= found - 1)
          *next++ = first + static_cast<u32>(std::countr_zero(found | u64{1} << 63));
      } while (found != 0);
    }
    for (u32 const hit : std::span{hits.data(), end}) {
      u32 const pattern = patterns[hit - hit % stride + hit % stride / 2 + hit % 2 * (stride / 2)];
      u32 tables = 0;
      HWY_UNROLL(6)
      for (u32 k = 0; k < Prefixes; ++k) tables |= static_cast<u32>(pattern >> digit_bits == wanted[k]) << k;
      ++bins[static_cast<u32>(std::countr_zero(tables)) * table_bins + (pattern & (table_bins - 1))];
    }
  }
}

inline bool count_digits(elements a, u32 count, digit_query const& query, u32* bins) {
  if (!has_halves || a.width != 4 || query.prefix_count == 0) return false;
  u32 const whole = count - count % 64;
  auto const* const patterns = reinterpret_cast<u32 const*>(a.data);
  if constexpr (has_halves)
    (query.prefix_count <= 3 ? count_low_digits<3> : count_low_digits<max_prefixes>)(patterns, whole, query, bins);
  for (u32 i = whole; i < count; ++i) {
    if (u32 const bin = bin_of(patterns[i], query); bin != no_bin) ++bins[bin];
  }
  return true;
}

inline void drain_bins(std::span<u32> bins, std::vector<bin_count>& out) {
  hn::ScalableTag<u32> const tag;
  for (u32 first = 0; first < bins.size(); first += 64) {
    u64 empty = 0;
    HWY_UNROLL(8)
    for (u32 i = 0; i < 64; i += lanes_of<decltype(tag)>) {
      empty |= bits_of_mask(tag, hn::Eq(hn::LoadU(tag, &bins[first + i]), hn::Zero(tag))) << i;
    }
    for (u64 used = ~empty; used != 0; used &= used - 1) {
      u32 const bin = first + static_cast<u32>(__builtin_ctzll(used));
      out.push_back({bin, std::exchange(bins[bin], 0)});
    }
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
