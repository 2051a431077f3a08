// Keeps the values that lie in three ranges. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

inline brackets_partial keep_one_by_one(elements a, u32 first, u32 count, bracket_set const& ranges, float* out,
                                        u32 room, brackets_partial counts) {
  for (u32 i = first; i < count; ++i) {
    auto const x = static_cast<float>(a.real(i));
    if (count_for_brackets(x, ranges, counts)) out[std::min(counts.kept++, room)] = x;
  }
  return counts;
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
inline brackets_partial keep_bracketed(elements a, u32 count, bracket_set const& ranges, float* out, u32 room) {
  return keep_one_by_one(a, 0, count, ranges, out, room, {});
}
#else
/// Values are marked by the bits of one word, a byte's lane for each. Four vectors take turns in those lanes.
constexpr u32 marked_values = 64;
inline constexpr auto value_of_bit = [] {
  std::array<u8, marked_values + 1> places{};  // The last is for a word without bits.
  for (u32 bit = 0; bit < marked_values; ++bit) {
    u32 const lane = bit % lanes_of<byte_tag>;
    places[bit] = static_cast<u8>(bit - lane + lane % 4 * lanes_of<f32_tag> + lane / 4);
  }
  return places;
}();

HWY_INLINE void keep_marked(float const* values, u64 marks, float* out) {
  // So many are copied whether marked or not, since a loop's end would be mispredicted.
  constexpr u32 usual = 10;
  static_assert(usual <= bracket_slack);
  HWY_UNROLL(10)
  for (u32 i = 0; i < usual; ++i, marks &= marks - 1) *out++ = values[value_of_bit[std::countr_zero(marks)]];
  for (; marks != 0; marks &= marks - 1) *out++ = values[value_of_bit[std::countr_zero(marks)]];
}

/// `count` is whole words of marks.
HWY_NOINLINE brackets_partial keep_whole_words(float const* values, u32 count, bracket_set const& ranges, float* out,
                                               u32 room) {
  i16_tag const tag;
  std::array const low{hn::Set(tag, ranges.low[0]), hn::Set(tag, ranges.low[1]), hn::Set(tag, ranges.low[2])};
  std::array const end{hn::Set(tag, ranges.end[0]), hn::Set(tag, ranges.end[1]), hn::Set(tag, ranges.end[2])};
  std::array below{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  auto const classify = [&](float const* x, float const* y) HWY_ATTR {
    auto const upper_of_x = hn::ShiftRight<16>(hn::BitCast(i32_tag{}, hn::LoadU(f32_tag{}, x)));
    auto const key =
        flip_negatives(hn::OddEven(hn::BitCast(tag, hn::LoadU(f32_tag{}, y)), hn::BitCast(tag, upper_of_x)));
    auto inside = hn::FirstN(tag, 0);
    HWY_UNROLL(3)
    for (u32 k = 0; k < 3; ++k) {
      auto const is_below = hn::Lt(key, low[k]);
      below[k] = count_where(tag, is_below, below[k]);
      inside = hn::Or(inside, hn::AndNot(is_below, hn::Lt(key, end[k])));
    }
    return hn::BitCast(byte_tag{}, hn::VecFromMask(tag, inside));
  };
  brackets_partial result{};
  // Values are kept one step late, so that their marks are ready.
  float const* marked = values;
  u64 marks = 0;
  auto const keep = [&]() HWY_ATTR {
    u32 const place = std::exchange(result.kept, result.kept + std::popcount(marks));
    if (result.kept <= room) keep_marked(marked, marks, out + place);
  };
  for (float const* next = values; next < values + count; next += marked_values) {
    u64 next_marks = 0;
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < marked_values; i += lanes_of<byte_tag>) {
      constexpr std::size_t step = lanes_of<f32_tag>;
      auto const inside =
          hn::OddEven(classify(next + i + step, next + i + 3 * step), classify(next + i, next + i + 2 * step));
      u64 bits = 0;
      hn::StoreMaskBits(byte_tag{}, hn::MaskFromVec(inside), reinterpret_cast<u8*>(&bits));
      next_marks |= bits << i;
    }
    keep();
    marked = next;
    marks = next_marks;
  }
  if (count != 0) keep();
  static_assert(tile_elements / lanes_of<i16_tag> <= INT16_MAX);
  for (u32 k = 0; k < 3; ++k) {
    for (std::int16_t const lane : lanes_in(below[k])) result.below[k] += lane;
  }
  return result;
}

inline brackets_partial keep_bracketed(elements a, u32 count, bracket_set const& ranges, float* out, u32 room) {
  u32 const whole = a.type == dtype::f32 ? count - count % marked_values : 0;
  brackets_partial const counts = keep_whole_words(reinterpret_cast<float const*>(a.data), whole, ranges, out, room);
  return keep_one_by_one(a, whole, count, ranges, out, room, counts);
}
#endif

}  // namespace gpudiff::kernels::HWY_NAMESPACE
