// Part of vector_kernels.cpp. These kernels take `survey_lanes` values at a time, in F64.
namespace gpudiff::kernels::HWY_NAMESPACE {

using single_tag = hn::Rebind<float, f64_tag>;
using word_tag = hn::Rebind<u32, f64_tag>;
using signed_tag = hn::Rebind<i32, f64_tag>;

struct alignas(operand_alignment) f64_run {
  std::array<double, survey_lanes> values;

  [[nodiscard]] HWY_INLINE hn::Vec<f64_tag> at(u32 i) const { return hn::Load(f64_tag{}, &values[i]); }
  HWY_INLINE void set(u32 i, hn::Vec<f64_tag> x) { hn::Store(x, f64_tag{}, &values[i]); }
  HWY_INLINE void add(u32 i, hn::Vec<f64_tag> x) { set(i, hn::Add(at(i), x)); }
};

template <dtype Type>
bool widen_run(u8 const* data, u32 first, f64_run& out) {
  HWY_UNROLL(4)
  for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>) out.set(i, load_f64<Type>(data, first + i));
  return true;
}

/// Zeros follow the tile's end.
inline void load_run(elements source, u32 first, u32 count, f64_run& out) {
  if (first + survey_lanes <= count &&
      with_float_type(source.type, [&]<dtype Type>() { return widen_run<Type>(source.data, first, out); }))
    return;
  for (u32 i = 0; i < survey_lanes; ++i) out.values[i] = first + i < count ? source.real(first + i) : 0;
}

HWY_INLINE hn::Vec<signed_tag> magnitudes_of(hn::Vec<f64_tag> base, hn::Vec<f64_tag> x) {
  return hn::BitCast(signed_tag{}, hn::Abs(hn::Sub(hn::DemoteTo(single_tag{}, x), hn::DemoteTo(single_tag{}, base))));
}

template <typename Words>
HWY_INLINE Words scrambled_lanes(Words x) {
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(hn::DFromV<Words>{}, scramble_factors[0]));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), hn::Set(hn::DFromV<Words>{}, scramble_factors[1]));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

/// The twin of `share_kept`, for consecutive vectors.
template <thinning Kind>
class lane_filter {
 public:
  lane_filter(delta_filter const& filter, u32 first)
      : filter_{filter}, indexes_{hn::Iota(signed_tag{}, static_cast<i32>(first))} {}

  HWY_INLINE hn::Vec<f64_tag> next(hn::Vec<f64_tag> base, hn::Vec<f64_tag> x) {
    if constexpr (Kind == thinning::none) return hn::Set(f64_tag{}, 1);
    signed_tag const tag;
    auto const threshold = hn::Set(tag, static_cast<i32>(filter_.threshold));
    hn::Mask<signed_tag> keeps;
    if constexpr (Kind == thinning::by_magnitude) {
      auto const is_early = hn::Lt(indexes_, hn::Set(tag, static_cast<i32>(filter_.ties_end)));
      keeps = hn::Gt(magnitudes_of(base, x), hn::Add(threshold, hn::VecFromMask(tag, is_early)));
    } else {
      auto const once =
          scrambled_lanes(hn::Xor(hn::BitCast(word_tag{}, indexes_), hn::Set(word_tag{}, filter_.keys[0])));
      auto const twice = scrambled_lanes(hn::Xor(once, hn::Set(word_tag{}, filter_.keys[1])));
      keeps = hn::Lt(hn::BitCast(tag, hn::ShiftRight<1>(twice)), threshold);
    }
    indexes_ = hn::Add(indexes_, hn::Set(tag, lanes_of<f64_tag>));
    return hn::PromoteTo(f64_tag{}, hn::IfThenElseZero(keeps, hn::Set(tag, 1)));
  }

 private:
  delta_filter filter_;
  hn::Vec<signed_tag> indexes_;
};

template <thinning Kind>
survey_partial survey_sums(segment const& work, elements a, elements b) {
  std::array<f64_run, 3> sums{};
  f64_run left{};
  f64_run right{};
  lane_filter<Kind> filter{work.filter, 0};
  for (u32 first = 0; first < work.count; first += survey_lanes) {
    load_run(a, first, work.count, left);
    load_run(b, first, work.count, right);
    for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>) {
      auto const x = left.at(i);
      auto const y = right.at(i);
      if constexpr (Kind == thinning::none) {
        sums[0].add(i, hn::Mul(x, x));
        sums[1].add(i, hn::Mul(y, y));
        sums[2].add(i, hn::Mul(x, y));
      } else {
        auto const size = hn::Abs(hn::Sub(y, x));
        sums[0].add(i, size);
        sums[1].add(i, hn::Mul(size, filter.next(x, y)));
      }
    }
  }
  survey_partial total{};
  for (u32 lane = 0; lane < survey_lanes; ++lane) {
    for (u32 k = 0; k < 3; ++k) total.sums[k] += sums[k].values[lane];
  }
  return total;
}

inline survey_partial survey(segment const& work, elements a, elements b) {
  return (work.filter.kind == thinning::none ? survey_sums<thinning::none> : survey_sums<thinning::at_random>)(work, a,
                                                                                                               b);
}

inline ties_partial count_ties(float const* differences, u32 count, u32 threshold) {
  i32_tag const tag;
  ties_partial found{};
  u32 const whole = count - count % lanes_of<i32_tag>;
  for (u32 first = 0; first < whole; first += tie_span) {
    auto equal = hn::Zero(tag);
    for (u32 i = first; i < std::min(first + tie_span, whole); i += lanes_of<i32_tag>) {
      auto const size = hn::BitCast(tag, hn::Abs(hn::LoadU(f32_tag{}, differences + i)));
      equal = count_where(tag, hn::Eq(size, hn::Set(tag, static_cast<i32>(threshold))), equal);
    }
    found.counts[first / tie_span] = static_cast<u16>(sum_of(tag, equal));
  }
  for (u32 i = whole; i < count; ++i) {
    if (magnitude_bits(differences[i]) == threshold) ++found.counts[i / tie_span];
  }
  return found;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
