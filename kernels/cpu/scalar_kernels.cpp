#include "kernels/cpu/scalar_kernels.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/common/blocks.hpp"
#include "kernels/common/histogram.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/common/pair_sums.hpp"
#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/common/transform.hpp"

namespace gpudiff::kernels {
namespace {

/// Least significant byte first: a few passes over 256 counters instead of a sweep of 65,536.
template <typename Pattern>
void radix_sort(u8 const* data, u32 count, u8* out) {
  std::array<std::array<Pattern, sort_limit>, 2> buffers;  // NOLINT(*-member-init): written before it is read.
  Pattern* from = buffers[0].data();
  Pattern* to = buffers[1].data();
  std::memcpy(from, data, count * sizeof(Pattern));
  constexpr u32 few = 48;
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

/// Counts the 16-bit digit at byte `offset` of each element of `Width` bytes.
template <u32 Width>
void count_plain_digits(u8 const* data, u32 count, u32 offset, u32* bins) {
  u8 const* const digits = data + offset;
#pragma GCC unroll 8
  for (u32 i = 0; i < count; ++i) ++bins[load_at<u16>(digits + std::size_t{Width} * i, 0)];
}

}  // namespace

moments_partial scalar_moments(elements a, u32 count) {
  extent found;
  for (u32 i = 0; i < count; ++i) found.add(a.real(i));
  double const pivot = found.pivot();
  double const scale = found.scale();
  power_sums sums;
  for (u32 i = 0; i < count; ++i) sums.add(a.real(i), pivot, scale);
  return moments_of(found, sums);
}

pair_partial scalar_pair_sums(segment const& work, elements a, elements b) {
  pair_accumulator total;
  for (u32 i = 0; i < work.count; ++i) total.add(a.exact(i), b.exact(i), work.allowed);
  return total.sums;
}

sigmoid_partial scalar_sigmoid_sum(elements a, u32 count) {
  i32 const* const table = sigmoid_table();
  sigmoid_accumulator total;
  for (u32 i = 0; i < count; ++i) total.add(a.real(i), table);
  return total.sums;
}

loss_partial scalar_transform(segment const& work, elements a, elements b, u8* out) {
  transformer converter;
  for (u32 i = 0; i < work.count; ++i) store_pattern(work.out.block_bytes, out, i, converter.apply(work, a, b, i));
  return converter.loss;
}

void scalar_count_digits(elements a, u32 count, digit_query const& query, u32* bins) {
  if (query.prefix_count == 0 && a.width == 2) return count_plain_digits<2>(a.data, count, 0, bins);
  if (query.prefix_count == 0 && a.width == 4) return count_plain_digits<4>(a.data, count, query.shift / 8, bins);
  if (a.width == 1) {
    for (u32 i = 0; i < count; ++i) ++bins[a.data[i]];
    return;
  }
  for (u32 i = 0; i < count; ++i) {
    if (u32 const bin = bin_of(a.pattern(i), query); bin != no_bin) ++bins[bin];
  }
}

void scalar_widen(operand const& source, u8 const* data, u32 count, float* out) {
  if (source.blocked) {
    with_group_decoder(source.type, [&](auto decode) {
      for (u32 first = 0; first < count; data += source.block_bytes) {
        for (u32 g = 0; g < source.block_values / group_values; ++g, first += group_values)
          decode(data, g, out + first);
      }
    });
  } else if (source.block_bytes == 1 && count > 256) {
    std::array<float, 256> table{};
    for (u32 pattern = 0; pattern < 256; ++pattern)
      table[pattern] = static_cast<float>(real_value(source.type, pattern));
    for (u32 i = 0; i < count; ++i) out[i] = table[data[i]];
  } else {
    elements const narrow{data, source.type, source.block_bytes};
    for (u32 i = 0; i < count; ++i) out[i] = static_cast<float>(narrow.real(i));
  }
}

void sort_patterns(elements a, u32 count, u8* out) {
  switch (a.width) {
    case 1: return radix_sort<u8>(a.data, count, out);
    case 2: return radix_sort<u16>(a.data, count, out);
    case 4: return radix_sort<u32>(a.data, count, out);
    default: return radix_sort<u64>(a.data, count, out);
  }
}

}  // namespace gpudiff::kernels
