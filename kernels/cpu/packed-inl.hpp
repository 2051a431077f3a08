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

/// Eight fields of up to four bits lie in `OneWord`.
template <bool HasLevels, bool OneWord>
HWY_NOINLINE void decode_fields(packed_tile const& tile, u32 first, u32 count, float* HWY_RESTRICT out) {
  if constexpr (!is_portable) {
    group_tag const tag;
    field_tag const words;
    u32 const bits = tile.bits;
    // Else each four lanes take their fields from a word of their own.
    constexpr bool splits = !OneWord || field_lanes == 4;
    auto const in_word =
        hn::And(hn::Xor(hn::Iota(words, 0), hn::Set(words, tile.swapped)), hn::Set(words, splits ? 3 : 7));
    auto const shifts = hn::Mul(in_word, hn::Set(words, bits));
    auto const mask = hn::Set(words, (1U << bits) - 1);
    auto const* const levels = reinterpret_cast<float const*>(tile.at(tile.levels));
    auto const store = [&](hn::Vec<field_tag> sources, u32 at) HWY_ATTR {
      auto const code = hn::BitCast(hn::RebindToSigned<group_tag>{}, hn::And(hn::Shr(sources, shifts), mask));
      hn::StoreU(HasLevels ? levels_of(code, levels) : hn::ConvertTo(tag, code), tag, out + at);
    };
    u8 const* codes = tile.at(tile.codes.offset + first / group_values * bits);
    HWY_UNROLL(2)
    for (u32 i = 0; i < count; i += group_values, codes += bits) {
      std::conditional_t<splits, u64, u32> fields = 0;
      std::memcpy(&fields, codes, sizeof fields);
      auto const low = hn::Set(words, static_cast<u32>(fields));
      auto const high = hn::Set(words, static_cast<u32>(fields >> 4 * bits));
      store(splits ? hn::IfThenElse(hn::FirstN(words, 4), low, high) : low, i);
      if constexpr (field_lanes == 4) store(high, i + 4);
    }
  } else {
    for (u32 i = 0; i < count; i += group_values) {
      u64 const fields = eight_fields(tile, first + i);
      for (u32 k = 0; k < group_values; ++k) out[i + k] = level_of_field(tile, fields, k);
    }
  }
}

/// Scales whole vectors from `column` to `end`, and returns where it stopped. `take(k, column)` gives a vector of their
/// zeros, scales or biases, for a `k` of 0, 1 or 2.
template <bool Shifts = true, typename Take>
HWY_INLINE u32 scale_vectors(u32 column, u32 end, float* out, Take take) {
  run_tag const tag;
  HWY_UNROLL(4)
  for (u32 left = (end - column) / run_lanes; left != 0; --left, column += run_lanes, out += run_lanes) {
    auto values = hn::LoadU(tag, out);
    values = Shifts ? hn::Add(hn::Mul(hn::Sub(values, take(0, column)), take(1, column)), take(2, column))
                    : hn::Mul(values, take(1, column));
    hn::StoreU(hn::IfThenElse(hn::Eq(values, values), values, hn::Set(tag, same_bits<float>(f32_nan))), tag, out);
  }
  return column;
}

/// Scales the columns from `column` to `end` of one row, whose levels start at `out`, or are still `e4m3` codes.
HWY_INLINE void scale_row(packed_tile const& tile, u32 row, u32 column, u32 end, u8 const* e4m3, float* out) {
  run_tag const tag;
  auto const array = [&, start = load_at<u32>(tile.at(tile.row_starts), row)](u32 offset) {
    return offset != 0 ? reinterpret_cast<float const*>(tile.at(offset)) + start : nullptr;
  };
  std::array const arrays{array(tile.zeros), array(tile.scales), array(tile.biases)};
  constexpr std::array absent{0.0F, 1.0F, -0.0F};  // These change no bit.
  auto const* const groups =
      reinterpret_cast<i32 const*>(tile.column_groups != 0 ? tile.at(tile.column_groups) : nullptr);
  u32 const width = tile.group_columns;
  auto const scale_rest = [&](u32 from, u32 stop) {
    for (; from < stop; ++from) out[from - column] = scaled_level(tile, out[from - column], row, from);
  };
  if (groups != nullptr || width == 1) {
    auto const take = [&](u32 k, u32 at) HWY_ATTR {
      if (arrays[k] == nullptr) return hn::Set(tag, absent[k]);
      if (groups == nullptr) return hn::LoadU(tag, arrays[k] + at);
      HWY_ALIGN float found[run_lanes];  // Single loads are quicker than AMD's gather instruction.
      HWY_UNROLL(16)
      for (u32 i = 0; i < run_lanes; ++i) found[i] = arrays[k][(groups + at)[i]];
      return hn::Load(tag, found);
    };
    return scale_rest(scale_vectors(column, end, out, take), end);
  }
  bool const shifts = arrays[0] != nullptr || arrays[2] != nullptr;
  for (u32 group = column / width, from = column; from < end; from = ++group * width) {
    auto const of_group = [&](u32 k) { return arrays[k] != nullptr ? arrays[k][group] : absent[k]; };
    std::array const numbers{of_group(0), of_group(1), of_group(2)};
    u32 const stop = std::min(end, (group + 1) * width);
    auto const take = [&](u32 k, u32 /*at*/) HWY_ATTR { return hn::Set(tag, numbers[k]); };
    float* const levels = out + (from - column);
    bool const at_once = e4m3 != nullptr && !shifts && std::abs(numbers[1]) < 1e30F;
    if (e4m3 != nullptr) decode_e4m3(e4m3 + (from - column), stop - from, at_once ? numbers[1] : 1, levels);
    if (at_once) continue;
    u32 const done = shifts ? scale_vectors(from, stop, levels, take) : scale_vectors<false>(from, stop, levels, take);
    if (HWY_UNLIKELY(done != stop)) scale_rest(done, stop);
  }
}

inline void decode_packed(packed_tile const& tile, u32 count, float* out) {
  constexpr u32 cached_values = 4096;  // Their levels are still in the L1 cache when they are scaled.
  // Such codes are decoded as they are scaled, in groups that no vector runs over.
  bool const by_groups = has_f16 && tile.bits == 0 && tile.codes.type == dtype::f8_e4m3 && tile.column_groups == 0 &&
                         (tile.group_columns | tile.columns | tile.first_column) % 16 == 0;
  for (u32 done = 0, decoded = by_groups ? count : 0, row = 0, column = tile.first_column; done < count;) {
    if (done == decoded) {
      u32 const more = std::min(cached_values, count - done);
      u8 const* const codes = tile.at(tile.codes.offset + (tile.bits != 0 ? 0 : tile.codes.bytes(done)));
      if (tile.bits != 0) {
        (tile.levels != 0 ? decode_fields<true, true>
         : tile.bits <= 4 ? decode_fields<false, true>
                          : decode_fields<false, false>)(tile, done, more, out + done);
      } else if (!decode_blocks(tile.codes.type, codes, more, out + done)) {
        scalar_widen(tile.codes, codes, more, out + done);
      }
      decoded += more;
    }
    u32 const size = std::min(decoded - done, tile.columns - column);
    scale_row(tile, row, column, column + size, by_groups ? tile.at(tile.codes.offset + done) : nullptr, out + done);
    done += size;
    column = (column + size) % tile.columns;
    row += column == 0 ? 1 : 0;
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
