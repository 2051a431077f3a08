#pragma once

#include "kernels/common/blocks.hpp"
#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Starts a tile of a packed weight, whose codes and scales were stored apart and follow here. In F32, a value is
/// `(level - zero) * scale + bias`, where the level comes from its code and the rest from its place in a matrix.
/// Offsets count bytes from this header, are multiples of `operand_alignment`, and are 0 for what is absent.
struct packed_tile {
  /// Without `bits`, the levels are these elements. Sixteen more bytes may be read after them.
  operand codes;
  /// Else the codes are fields of this width, up to 8, in a little-endian stream of bits.
  u32 bits;
  /// 1 where each byte has its high nibble first, else 0.
  u32 swapped;
  /// 16 floats for 4-bit fields. Without them a field is its own level.
  u32 levels;

  u32 columns;
  u32 first_column;
  /// Neighbours in a row that share a scale, unless `column_groups` gives a u32 group for each column.
  u32 group_columns;
  u32 column_groups;
  /// A u32 for each row that the tile touches: the index of its first group in the three arrays of floats.
  u32 row_starts;
  u32 scales, zeros, biases;

  [[nodiscard]] GPUDIFF_SHARED u8 const* at(u32 offset) const { return reinterpret_cast<u8 const*>(this) + offset; }
};

/// The eight fields from `position`, a multiple of eight, with the first lowest.
GPUDIFF_SHARED u64 eight_fields(packed_tile const& tile, u32 position) {
  u64 fields = 0;
  memcpy(&fields, tile.at(tile.codes.offset) + position / 8 * tile.bits, sizeof fields);
  return fields;
}

GPUDIFF_SHARED float level_of_field(packed_tile const& tile, u64 fields, u32 i) {
  auto const code = static_cast<u32>(fields >> (i ^ tile.swapped) * tile.bits) & ((1U << tile.bits) - 1);
  return tile.levels != 0 ? load_at<float>(tile.at(tile.levels), code) : static_cast<float>(code);
}

/// `row` counts from the tile's first.
GPUDIFF_SHARED float scaled_level(packed_tile const& tile, float level, u32 row, u32 column) {
  u32 const group =
      tile.column_groups != 0 ? load_at<u32>(tile.at(tile.column_groups), column) : column / tile.group_columns;
  u32 const slot = load_at<u32>(tile.at(tile.row_starts), row) + group;
  if (tile.zeros != 0) level -= load_at<float>(tile.at(tile.zeros), slot);
  level *= load_at<float>(tile.at(tile.scales), slot);
  level = tile.biases != 0 ? level + load_at<float>(tile.at(tile.biases), slot) : level;
  return is_nan(level) ? same_bits<float>(f32_nan) : level;
}

/// Decodes the `size` values, at most eight, from `position`, a multiple of eight. `out` has room for eight.
/// `decode_block(type, block, group, out)` is a block type's group decoder.
template <typename DecodeBlock>
GPUDIFF_SHARED void decode_packed_group(packed_tile const& tile, u32 position, u32 size, float* out,
                                        DecodeBlock decode_block) {
  operand const& codes = tile.codes;
  if (tile.bits != 0) {
    u64 const fields = eight_fields(tile, position);
    for (u32 i = 0; i < size; ++i) out[i] = level_of_field(tile, fields, i);
  } else if (codes.blocked) {
    decode_block(codes.type, tile.at(codes.offset) + position / codes.block_values * codes.block_bytes,
                 position % codes.block_values / group_values, out);
  } else {
    elements const levels{tile.at(codes.offset), codes.type, codes.block_bytes};
    for (u32 i = 0; i < size; ++i) out[i] = static_cast<float>(levels.real(position + i));
  }
  u32 row = (tile.first_column + position) / tile.columns;
  u32 column = (tile.first_column + position) % tile.columns;
  for (u32 i = 0; i < size; ++i) {
    out[i] = scaled_level(tile, out[i], row, column);
    column = column + 1 == tile.columns ? 0 : column + 1;
    row += column == 0 ? 1 : 0;
  }
}

}  // namespace gpudiff::kernels
