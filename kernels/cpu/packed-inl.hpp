// The vector decoder of packed tiles. It gives the same bits as kernels/common/packed.hpp. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Eight fields of any width are whole bytes.
using group_tag = hn::CappedTag<float, group_values>;
using field_tag = hn::RebindToUnsigned<group_tag>;
constexpr u32 field_lanes = lanes_of<group_tag>;

/// Looks up each lane's code among sixteen levels.
HWY_INLINE hn::Vec<group_tag> levels_of(hn::Vec<hn::RebindToSigned<group_tag>> code, float const* levels) {
  group_tag const tag;
  hn::RebindToSigned<group_tag> const integers;
  auto const lane = hn::IndicesFromVec(tag, hn::And(code, hn::Set(integers, field_lanes - 1)));
  auto found = hn::TableLookupLanes(hn::LoadU(tag, levels), lane);
  HWY_UNROLL(3)
  for (i32 first = field_lanes; first < 16; first += field_lanes) {
    found = hn::IfThenElse(hn::RebindMask(tag, hn::Lt(code, hn::Set(integers, first))), found,
                           hn::TableLookupLanes(hn::LoadU(tag, levels + first), lane));
  }
  return found;
}

template <bool HasLevels>
HWY_NOINLINE void decode_fields(packed_tile const& tile, u32 count, float* HWY_RESTRICT out) {
  if constexpr (!is_portable) {
    group_tag const tag;
    field_tag const words;
    u32 const bits = tile.bits;
    // Each four lanes take their fields from a word of their own.
    auto const in_word = hn::And(hn::Xor(hn::Iota(words, 0), hn::Set(words, tile.swapped)), hn::Set(words, 3));
    auto const shifts = hn::Mul(in_word, hn::Set(words, bits));
    auto const mask = hn::Set(words, (1U << bits) - 1);
    auto const* const levels = reinterpret_cast<float const*>(tile.at(tile.levels));
    auto const store = [&](hn::Vec<field_tag> sources, u32 at) HWY_ATTR {
      auto const code = hn::BitCast(hn::RebindToSigned<group_tag>{}, hn::And(hn::Shr(sources, shifts), mask));
      hn::StoreU(HasLevels ? levels_of(code, levels) : hn::ConvertTo(tag, code), tag, out + at);
    };
    u8 const* codes = tile.at(tile.codes.offset);
    for (u32 i = 0; i < count; i += group_values, codes += bits) {
      u64 fields = 0;
      std::memcpy(&fields, codes, sizeof fields);
      auto const low = hn::Set(words, static_cast<u32>(fields));
      auto const high = hn::Set(words, static_cast<u32>(fields >> 4 * bits));
      store(hn::IfThenElse(hn::FirstN(words, 4), low, high), i);
      if constexpr (field_lanes == 4) store(high, i + 4);
    }
  } else {
    for (u32 i = 0; i < count; i += group_values) {
      u64 const fields = eight_fields(tile, i);
      for (u32 k = 0; k < group_values; ++k) out[i + k] = level_of_field(tile, fields, k);
    }
  }
}

/// Scales whole vectors from `column` to `end`, and returns where it stopped. `take(array, column)` gives a vector of
/// their scales, zeros or biases.
template <typename Take>
HWY_INLINE u32 scale_vectors(packed_tile const& tile, u32 column, u32 end, float* HWY_RESTRICT out, Take take) {
  run_tag const tag;
  auto const array = [&](u32 offset) { return reinterpret_cast<float const*>(tile.at(offset)); };
  for (; column + run_lanes <= end; column += run_lanes, out += run_lanes) {
    auto values = hn::LoadU(tag, out);
    if (tile.zeros != 0) values = hn::Sub(values, take(array(tile.zeros), column));
    values = hn::Mul(values, take(array(tile.scales), column));
    if (tile.biases != 0) values = hn::Add(values, take(array(tile.biases), column));
    hn::StoreU(hn::IfThenElse(hn::Eq(values, values), values, hn::Set(tag, same_bits<float>(f32_nan))), tag, out);
  }
  return column;
}

/// Scales the columns from `column` to `end` of one row, whose levels start at `out`.
HWY_INLINE void scale_row(packed_tile const& tile, u32 row, u32 column, u32 end, float* out) {
  run_tag const tag;
  u32 const start = load_at<u32>(tile.at(tile.row_starts), row);
  for (u32 group = column / tile.group_columns; column < end; ++group) {
    u32 stop = end;
    u32 done = 0;
    if (tile.column_groups != 0) {
      auto const* const groups = reinterpret_cast<i32 const*>(tile.at(tile.column_groups));
      done = scale_vectors(tile, column, stop, out, [&](float const* array, u32 at) HWY_ATTR {
        return hn::GatherIndex(tag, array + start, hn::LoadU(code_tag{}, groups + at));
      });
    } else if (tile.group_columns == 1) {
      done = scale_vectors(tile, column, stop, out,
                           [&](float const* array, u32 at) HWY_ATTR { return hn::LoadU(tag, array + start + at); });
    } else {
      stop = std::min(end, (group + 1) * tile.group_columns);
      done = scale_vectors(tile, column, stop, out,
                           [&](float const* array, u32 /*at*/) HWY_ATTR { return hn::Set(tag, array[start + group]); });
    }
    for (; done < stop; ++done) out[done - column] = scaled_level(tile, out[done - column], row, done);
    out += stop - column;
    column = stop;
  }
}

inline void decode_packed(packed_tile const& tile, u32 count, float* out) {
  u8 const* const codes = tile.at(tile.codes.offset);
  if (tile.bits != 0) {
    (tile.levels != 0 ? decode_fields<true> : decode_fields<false>)(tile, count, out);
  } else if (!decode_blocks(tile.codes.type, codes, count, out)) {
    scalar_widen(tile.codes, codes, count, out);
  }
  for (u32 row = 0, column = tile.first_column; count != 0; ++row, column = 0) {
    u32 const size = std::min(count, tile.columns - column);
    scale_row(tile, row, column, column + size, out);
    out += size;
    count -= size;
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
