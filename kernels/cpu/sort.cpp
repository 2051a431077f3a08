#include "kernels/cpu/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "kernels/common/segment.hpp"

// NOLINTBEGIN(*-member-init): the buffers are written before they are read.
namespace gpudiff::kernels {
namespace {

/// Up to this many, comparing beats preparing any table.
constexpr u32 few = 48;

/// Least significant byte first.
template <typename Pattern>
void radix_sort(u8 const* data, u32 count, u8* out) {
  std::array<std::array<Pattern, sort_limit>, 2> buffers;
  Pattern* from = buffers[0].data();
  Pattern* to = buffers[1].data();
  std::memcpy(from, data, count * sizeof(Pattern));
  if (count <= few) std::sort(from, from + count);
  for (u32 shift = 0; count > few && shift < 8 * sizeof(Pattern); shift += 8) {
    std::array<u32, 256> next{};
    for (u32 i = 0; i < count; ++i) ++next[from[i] >> shift & 255];
    u32 position = 0;
    for (u32& slot : next) position += std::exchange(slot, position);
    for (u32 i = 0; i < count; ++i) to[next[from[i] >> shift & 255]++] = from[i];
    std::swap(from, to);
  }
  std::memcpy(out, from, count * sizeof(Pattern));
}

}  // namespace

/// A radix sort stalls on weights, whose few exponents make each step wait for the one before.
void pattern_sorter::sort_by_counting(u8 const* data, u32 count, u8* out) {
  counts_.resize(table_bins);
  u16* const counts = counts_.data();
  std::array<u64, table_bins / 64> present{};
  for (u32 i = 0; i < count; ++i) {
    u32 const pattern = load_at<u16>(data, i);
    ++counts[pattern];
    present[pattern / 64] |= u64{1} << pattern % 64;
  }
  constexpr u32 copies_at_once = 8;  // More than most patterns have, so that their counts cost no branch.
  std::array<u16, sort_limit + copies_at_once> sorted;
  u16* next = sorted.data();
  for (u32 word = 0; word < present.size(); ++word) {
    for (u64 rest = present[word]; rest != 0; rest &= rest - 1) {
      auto const pattern = static_cast<u16>(64 * word + static_cast<u32>(std::countr_zero(rest)));
      u32 const copies = std::exchange(counts[pattern], 0);
      std::fill_n(next, copies_at_once, pattern);
      if (copies > copies_at_once) std::fill_n(next, copies, pattern);
      next += copies;
    }
  }
  std::memcpy(out, sorted.data(), count * sizeof(u16));
}

void pattern_sorter::sort(elements a, u32 count, u8* out) {
  switch (a.width) {
    case 1: return radix_sort<u8>(a.data, count, out);
    case 2: return count <= few ? radix_sort<u16>(a.data, count, out) : sort_by_counting(a.data, count, out);
    case 4: return radix_sort<u32>(a.data, count, out);
    default: return radix_sort<u64>(a.data, count, out);
  }
}

}  // namespace gpudiff::kernels
// NOLINTEND(*-member-init)
