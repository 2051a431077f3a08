#include "kernels/cpu/sort.hpp"

#include <algorithm>
#include <array>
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

void sort_patterns(elements a, u32 count, u8* out) {
  switch (a.width) {
    case 1: return radix_sort<u8>(a.data, count, out);
    case 2: return radix_sort<u16>(a.data, count, out);
    case 4: return radix_sort<u32>(a.data, count, out);
    default: return radix_sort<u64>(a.data, count, out);
  }
}

}  // namespace gpudiff::kernels
// NOLINTEND(*-member-init)
