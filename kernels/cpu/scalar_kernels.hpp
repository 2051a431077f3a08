#pragma once

#include <algorithm>

#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"

// The kernels one element at a time, for every type and value. They take the tiles that the vector kernels decline.
namespace gpudiff::kernels {

struct combine_tile;

moments_partial scalar_moments(elements a, u32 count);
pair_partial scalar_pair_sums(segment const& work, elements a, elements b);
/// Never declines.
bool scalar_row_pieces(segment const& work, elements a, elements b, piece_sums* out);
rows_partial scalar_rows(segment const& work, elements a, elements b, row_sums* out);
sketch_partial scalar_sketch(segment const& work, elements a, double* buckets);
sigmoid_partial scalar_sigmoid_sum(elements a, u32 count);
combine_partial scalar_combine(segment const& work, combine_tile const& tile, elements const* inputs, u8* out);
loss_partial scalar_transform(segment const& work, elements a, elements b, u8* out);
void scalar_count_digits(elements a, u32 count, digit_query const& query, u32* bins);

/// Decodes a block type, or one of at most 32 bits, to F32.
/// May write up to seven values past `count`.
void scalar_widen(operand const& source, u8 const* data, u32 count, float* out);

/// `sketch_key` of the first columns, which covers the rows of nearly every matrix.
constexpr u32 tabled_sketch_keys = 1 << 15;
u32 const* sketch_key_table();

/// The size of the piece that starts at `column` of a row, with `left` values to the tile's end. Moves `column` on.
inline u32 next_piece(u64& column, u64 row_length, u32 left) {
  u64 const size = std::min<u64>(std::min<u64>(piece_values - column % piece_values, left), row_length - column);
  column = column + size == row_length ? 0 : column + size;
  return static_cast<u32>(size);
}

/// A loop of table look-ups is bound by its loads, so it takes four 16-bit patterns in one. The first is lowest.
inline u64 four_halves_at(u8 const* data, u32 index) { return load_at<u64>(data + std::size_t{2} * index, 0); }

/// Counts the upper halves of four 32-bit patterns that lie far apart: neighbours in a quantized block are often equal,
/// and would wait for each other.
inline void count_four_upper_halves(u8 const* first, std::size_t step_bytes, u32* bins) {
#pragma GCC unroll 4
  for (std::size_t k = 0; k < 4; ++k) ++bins[load_at<u16>(first + k * step_bytes, 1)];
}

}  // namespace gpudiff::kernels
