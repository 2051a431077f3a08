// Vector loads of the float types. Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using f32_tag = hn::ScalableTag<float>;
using f64_tag = hn::ScalableTag<double>;
using i32_tag = hn::ScalableTag<i32>;
using i16_tag = hn::ScalableTag<std::int16_t>;
using byte_tag = hn::ScalableTag<std::int8_t>;

constexpr bool is_portable = HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR;
/// Highway's stand-ins for the F16 instructions are wrong, so the portable target leaves F16 to the scalar code.
constexpr bool has_f16 = !is_portable;

template <typename Tag>
constexpr u32 lanes_of = static_cast<u32>(hn::MaxLanes(Tag{}));

/// The elements that a loop takes at a time: four vectors of F64, or one of 16-bit patterns.
constexpr u32 stride = 4 * lanes_of<f64_tag>;
/// Not so where a vector is one lane of any type.
constexpr bool has_halves = lanes_of<i16_tag> == stride;

inline bool reads(dtype type) { return type == dtype::f32 || type == dtype::bf16 || (has_f16 && type == dtype::f16); }

template <dtype Type, typename Tag>
HWY_INLINE hn::Vec<Tag> load_f32(Tag tag, u8 const* data, u32 index) {
  if constexpr (Type == dtype::f32) {
    return hn::LoadU(tag, reinterpret_cast<float const*>(data) + index);
  } else if constexpr (Type == dtype::bf16) {
    auto const narrow = hn::LoadU(hn::Rebind<u16, Tag>{}, reinterpret_cast<u16 const*>(data) + index);
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<u32, Tag>{}, narrow)));
  } else {
    auto const* const halves = reinterpret_cast<hwy::float16_t const*>(data);
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>{}, halves + index));
  }
}

template <dtype Type>
HWY_INLINE hn::Vec<f64_tag> load_f64(u8 const* data, u32 index) {
  return hn::PromoteTo(f64_tag{}, load_f32<Type>(hn::Rebind<float, f64_tag>{}, data, index));
}

struct f64_pair {
  hn::Vec<f64_tag> first, second;
};

/// Two vectors' worth of values. BF16 comes as evens and odds, which saves a shuffle for each.
template <dtype Type>
HWY_INLINE f64_pair load_f64_pair(u8 const* data, u32 index) {
  if constexpr (Type == dtype::bf16) {
    hn::Rebind<u32, f64_tag> const word_tag;
    hn::Rebind<float, f64_tag> const float_tag;
    auto const words = hn::LoadU(word_tag, reinterpret_cast<u32 const*>(data + std::size_t{2} * index));
    return {hn::PromoteTo(f64_tag{}, hn::BitCast(float_tag, hn::ShiftLeft<16>(words))),
            hn::PromoteTo(f64_tag{}, hn::BitCast(float_tag, hn::And(words, hn::Set(word_tag, 0xFFFF0000))))};
  } else {
    return {load_f64<Type>(data, index), load_f64<Type>(data, index + lanes_of<f64_tag>)};
  }
}

HWY_INLINE hn::Vec<i16_tag> load_halves(u8 const* data, u32 index) {
  return hn::LoadU(i16_tag{}, reinterpret_cast<std::int16_t const*>(data) + index);
}

/// Narrow values are staged as F32, this many at a time: widening to F64 is quicker from memory than from a register.
constexpr u32 staged_values = 128;

struct f32_pair {
  hn::Vec<f32_tag> first, second;
};

/// Two vectors' worth of values, which it also copies to `stage` unless they are F32 already.
template <dtype Type, bool EvensFirst>
HWY_INLINE f32_pair stage_pair(u8 const* data, u32 index, float* stage) {
  f32_tag const tag;
  f32_pair x{};
  if constexpr (EvensFirst) {
    hn::RebindToUnsigned<f32_tag> const word_tag;
    auto const words = hn::BitCast(word_tag, load_halves(data, index));
    x = {hn::BitCast(tag, hn::ShiftLeft<16>(words)), hn::BitCast(tag, hn::And(words, hn::Set(word_tag, 0xFFFF0000)))};
  } else {
    x = {load_f32<Type>(tag, data, index), load_f32<Type>(tag, data, index + lanes_of<f32_tag>)};
  }
  if constexpr (Type != dtype::f32) {
    hn::Store(x.first, tag, stage);
    hn::Store(x.second, tag, stage + lanes_of<f32_tag>);
  }
  return x;
}

template <typename Tag>
HWY_INLINE hn::TFromD<Tag> sum_of(Tag tag, hn::Vec<Tag> lanes) {
  return hn::GetLane(hn::SumOfLanes(tag, lanes));
}

template <typename Tag>
HWY_INLINE hn::TFromD<Tag> max_of(Tag tag, hn::Vec<Tag> lanes) {
  return hn::GetLane(hn::MaxOfLanes(tag, lanes));
}

/// Adds one to each lane of `counts` where `mask` is set.
template <typename Tag, typename Counts>
HWY_INLINE Counts count_where(Tag tag, hn::Mask<Tag> mask, Counts counts) {
  return hn::Sub(counts, hn::BitCast(hn::RebindToSigned<Tag>{}, hn::VecFromMask(tag, mask)));
}

/// Calls `run<Type>()` for a type that `reads`, and declines any other.
template <typename Run>
HWY_INLINE bool with_float_type(dtype type, Run const& run) {
  if (type == dtype::f32) return run.template operator()<dtype::f32>();
  if (type == dtype::bf16) return run.template operator()<dtype::bf16>();
  if constexpr (has_f16) {
    if (type == dtype::f16) return run.template operator()<dtype::f16>();
  }
  return false;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
