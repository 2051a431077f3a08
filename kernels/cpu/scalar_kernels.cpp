#include "kernels/cpu/scalar_kernels.hpp"

#include <vector>

#include <array>

#include "kernels/common/blocks.hpp"
#include "kernels/common/combine.hpp"
#include "kernels/common/histogram.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/common/row_sums.hpp"
#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/common/sketch.hpp"
#include "kernels/common/transform.hpp"

namespace gpudiff::kernels {
namespace {

void count_halves(u8 const* data, u32 count, u32* bins) {
  u32 const whole = count - count % 4;
#pragma GCC unroll 4
  for (u32 i = 0; i < whole; i += 4) {
    u64 const four = four_halves_at(data, i);
    ++bins[four & 0xFFFF];
    ++bins[static_cast<u32>(four) >> 16];
    ++bins[four >> 32 & 0xFFFF];
    ++bins[four >> 48];
  }
  for (u32 i = whole; i < count; ++i) ++bins[load_at<u16>(data, i)];
}

/// Counts the upper half of each 32-bit pattern.
void count_upper_halves(u8 const* data, u32 count, u32* bins) {
  u32 const whole = count - count % 4;
  for (u32 i = 0; i < whole; i += 4) count_four_upper_halves(data + i, whole, bins);
  for (u32 i = whole; i < count; ++i) ++bins[load_at<u32>(data, i) >> 16];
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

bool scalar_row_pieces(segment const& work, elements a, elements b, piece_sums* out) {
  u64 column = work.first_element % work.row_length;
  for (u32 first = 0, size = 0; first < work.count; first += size) {
    size = next_piece(column, work.row_length, work.count - first);
    *out++ = sums_of_piece(a, b, first, size, work.allowed);
  }
  return true;
}

rows_partial scalar_rows(segment const& work, elements a, elements b, row_sums* out) {
  rows_accumulator rows;
  for (u32 first = 0, end = 0; first < work.count; first = end) {
    end = end_of_row(work.first_element, first, work.count, work.row_length);
    *out++ = sums_of_row(a, b, first, end, work.allowed, rows);
  }
  return rows.tile;
}

sketch_partial scalar_sketch(segment const& work, elements a, double* buckets) {
  std::fill_n(buckets, sketch_buckets, 0.0);
  sketch_accumulator total;
  u64 row = work.first_element / work.row_length;
  u64 column = work.first_element % work.row_length;
  for (u32 i = 0; i < work.count; ++i) {
    double const x = a.real(i);
    buckets[sketch_bucket(row, column)] += sketch_term(x, sketch_key(row), column);
    total.add(x);
    if (++column != work.row_length) continue;
    column = 0;
    ++row;
  }
  return total.sums;
}

u32 const* sketch_key_table() {
  static std::vector<u32> const keys = [] {
    std::vector<u32> made(tabled_sketch_keys);
    for (u32 i = 0; i < tabled_sketch_keys; ++i) made[i] = sketch_key(i);
    return made;
  }();
  return keys.data();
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

combine_partial scalar_combine(segment const& work, combine_tile const& tile, elements const* inputs, u8* out) {
  transformer converter;
  u32 spoiled_by = 0;
  for (u32 i = 0; i < work.count; ++i) {
    blend element;
    for (u32 input = 0; input < tile.inputs; ++input)
      element.add(tile.rule, tile.term(input), input, inputs[input].real(i), i, spoiled_by);
    store_pattern(work.out.block_bytes, out, i, element.pattern(tile.rule, work.out.type, converter));
  }
  return {converter.loss, spoiled_by};
}

void scalar_count_digits(elements a, u32 count, digit_query const& query, u32* bins) {
  if (query.prefix_count == 0 && a.width == 2) return count_halves(a.data, count, bins);
  if (query.prefix_count == 0 && a.width == 4 && query.shift == 16) return count_upper_halves(a.data, count, bins);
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

}  // namespace gpudiff::kernels
