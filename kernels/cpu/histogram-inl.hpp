// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// One bit for each lane, lowest first.
template <typename Tag>
HWY_INLINE u64 bits_of_mask(Tag tag, hn::Mask<Tag> mask) {
  u64 bits = 0;
  hn::StoreMaskBits(tag, mask, reinterpret_cast<u8*>(&bits));
  return bits;
}

/// Few patterns have a wanted prefix, so vectors find them, 64 to a branch, and scalar code counts them.
template <u32 Prefixes>
HWY_NOINLINE void count_low_digits(u32 const* patterns, u32 count, digit_query const& query, u32* bins) {
  hn::ScalableTag<u32> const tag;
  std::array<u32, Prefixes> wanted{};
  for (u32 k = 0; k < Prefixes; ++k) wanted[k] = static_cast<u32>(query.prefixes[std::min(k, query.prefix_count - 1)]);
  for (u32 first = 0; first < count; first += 64) {
    u64 found = 0;
    HWY_UNROLL(8)
    for (u32 i = 0; i < 64; i += lanes_of<decltype(tag)>) {
      auto const prefix = hn::ShiftRight<digit_bits>(hn::LoadU(tag, patterns + first + i));
      auto match = hn::Eq(prefix, hn::Set(tag, wanted[0]));
      HWY_UNROLL(6)
      for (u32 k = 1; k < Prefixes; ++k) match = hn::Or(match, hn::Eq(prefix, hn::Set(tag, wanted[k])));
      found |= bits_of_mask(tag, match) << i;
    }
    for (; found != 0; found &= found - 1) {
      u32 const pattern = patterns[first + static_cast<u32>(__builtin_ctzll(found))];
      u32 table = 0;
      for (u32 k = Prefixes; k-- > 0;) table = pattern >> digit_bits == wanted[k] ? k : table;
      ++bins[table * table_bins + (pattern & (table_bins - 1))];
    }
  }
}

inline bool count_digits(elements a, u32 count, digit_query const& query, u32* bins) {
  if (a.width != 4 || query.prefix_count == 0) return false;
  u32 const whole = count - count % 64;
  auto const* const patterns = reinterpret_cast<u32 const*>(a.data);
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
