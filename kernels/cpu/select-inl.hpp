// Values of a given rank, without sorting. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_AVX3
/// For each mask, the lanes that it sets. GCC would copy the table of Highway's `Compress` at every call.
inline constexpr auto lanes_of_masks = [] {
  std::array<std::array<i32, lanes_of<f32_tag>>, 1U << lanes_of<f32_tag>> table{};
  for (u32 mask = 0; mask < table.size(); ++mask) {
    u32 count = 0;
    for (u32 lane = 0; lane < lanes_of<f32_tag>; ++lane) {
      if ((mask >> lane & 1U) != 0) table[mask][count++] = static_cast<i32>(lane);
    }
  }
  return table;
}();
#endif

/// Returns how many it has put at `out`, where it may write a whole vector.
HWY_INLINE u32 append_where(hn::Mask<f32_tag> wanted, hn::Vec<f32_tag> x, float* out) {
#if HWY_TARGET == HWY_AVX3
  // On Zen, the form that Highway uses waits for the last result.
  _mm512_storeu_ps(out, _mm512_mask_compress_ps(x.raw, wanted.raw, x.raw));
#else
  std::array<u8, 8> mask{};
  hn::StoreMaskBits(f32_tag{}, wanted, mask.data());
  hn::StoreU(hn::TableLookupLanes(x, hn::SetTableIndices(f32_tag{}, lanes_of_masks[mask[0]].data())), f32_tag{}, out);
#endif
  return static_cast<u32>(hn::CountTrue(f32_tag{}, wanted));
}

struct split_survey {
  std::size_t below;
  float min, max;
};

HWY_INLINE split_survey survey_split(std::span<float const> values, float cut) {
  f32_tag const tag;
  auto below = hn::Zero(i32_tag{});
  auto low = hn::Set(tag, INFINITY);
  auto high = hn::Neg(low);
  std::size_t i = 0;
  for (; i + lanes_of<f32_tag> <= values.size(); i += lanes_of<f32_tag>) {
    auto const x = hn::LoadU(tag, &values[i]);
    below = count_where(tag, hn::Lt(x, hn::Set(tag, cut)), below);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
  }
  split_survey found{static_cast<std::size_t>(sum_of(i32_tag{}, below)), hn::GetLane(hn::MinOfLanes(tag, low)),
                     max_of(tag, high)};
  for (float const x : values.subspan(i))
    found = {found.below + (x < cut ? 1 : 0), std::min(found.min, x), std::max(found.max, x)};
  return found;
}

/// Moves the values on one side of the cut to the front.
HWY_INLINE std::span<float> side_of(std::span<float> values, float cut, bool is_lower) {
  f32_tag const tag;
  std::size_t kept = 0;
  std::size_t i = 0;
  auto const others = hn::FirstN(tag, is_lower ? 0 : lanes_of<f32_tag>);
  for (; i + lanes_of<f32_tag> <= values.size(); i += lanes_of<f32_tag>) {
    auto const x = hn::LoadU(tag, &values[i]);
    kept += append_where(hn::Xor(hn::Lt(x, hn::Set(tag, cut)), others), x, &values[kept]);
  }
  for (float const x : values.subspan(i)) {
    values[kept] = x;
    kept += (x < cut) == is_lower ? 1 : 0;
  }
  return values.first(kept);
}

/// Halves the range of values that holds the rank, and drops the other half, until few are left.
inline std::array<float, 2> select_neighbours(std::span<float> values, std::size_t rank) {
  constexpr std::size_t few = 24;
  split_survey range = survey_split(values, 0);
  float next = range.max;  // The least of those that were dropped above, once there are any.
  while (values.size() > few && range.min != range.max) {
    float const cut = std::max(range.min / 2 + range.max / 2, std::nextafter(range.min, range.max));
    range = survey_split(values, cut);
    if (range.below == 0 || range.below == values.size()) continue;
    if (rank + 1 == range.below) {
      next = range.max;
      for (float const x : values) next = std::min(next, x < cut ? next : x);
    }
    values = side_of(values, cut, rank < range.below);
    if (rank < range.below) {
      range.max = std::nextafter(cut, range.min);
    } else {
      range.min = cut;
      rank -= range.below;
    }
  }
  if (range.min != range.max) std::ranges::sort(values);
  return {values[rank], rank + 1 < values.size() ? values[rank + 1] : next};
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
