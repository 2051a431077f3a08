// Vector decoders for the block types that most files hold. They give the same bits as kernels/common/blocks.hpp.
// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Sixteen values is the shortest run that shares a scale.
using run_tag = hn::CappedTag<float, 16>;
using code_tag = hn::RebindToSigned<run_tag>;
constexpr u32 run_lanes = lanes_of<run_tag>;

/// `bits` bits from bit `first` of each of a vector's worth of bytes.
HWY_INLINE hn::Vec<code_tag> field(u8 const* bytes, u32 first, u32 bits) {
  auto const wide = hn::PromoteTo(code_tag{}, hn::LoadU(hn::Rebind<u8, code_tag>{}, bytes));
  return hn::And(hn::ShiftRightSame(wide, static_cast<int>(first)), hn::Set(code_tag{}, (1 << bits) - 1));
}

HWY_INLINE hn::Vec<run_tag> scaled(float scale, hn::Vec<code_tag> codes, i32 zero = 0) {
  return hn::Mul(hn::Set(run_tag{}, scale), hn::ConvertTo(run_tag{}, hn::Sub(codes, hn::Set(code_tag{}, zero))));
}

/// An F16 in one instruction. That would keep a NaN's own bits, so the common code takes what is not finite.
HWY_INLINE float scale_at(u8 const* block) {
  if constexpr (has_f16) {
    hn::CappedTag<float, 4> const tag;
    auto const bits = hn::Set(hn::Rebind<u16, decltype(tag)>{}, static_cast<u16>(blocks::word_at(block)));
    if ((blocks::word_at(block) & 0x7C00) != 0x7C00)
      return hn::GetLane(hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(tag)>{}, bits)));
  }
  return blocks::half_at(block);
}

HWY_INLINE void decode_q8_0(u8 const* block, float* out) {
  float const d = scale_at(block);
  HWY_UNROLL(4)
  for (u32 i = 0; i < 32; i += run_lanes) {
    auto const codes =
        hn::LoadU(hn::Rebind<std::int8_t, code_tag>{}, reinterpret_cast<std::int8_t const*>(block + 2 + i));
    hn::StoreU(scaled(d, hn::PromoteTo(code_tag{}, codes)), run_tag{}, out + i);
  }
}

HWY_INLINE void decode_q4_0(u8 const* block, float* out) {
  float const d = scale_at(block);
  HWY_UNROLL(4)
  for (u32 i = 0; i < 32; i += run_lanes) {
    hn::StoreU(scaled(d, field(block + 2 + i % 16, 4 * (i / 16), 4), 8), run_tag{}, out + i);
  }
}

/// The eight scales and then the eight minimums of `blocks::k_scales`.
HWY_INLINE std::array<float, 16> all_k_scales(u8 const* block) {
  std::array<u32, 3> packed{};
  std::memcpy(packed.data(), block + 4, sizeof packed);
  auto const later = [](u32 nibbles, u32 earlier) { return (nibbles & 0x0F0F0F0F) | (earlier >> 2 & 0x30303030); };
  std::array<u64, 2> const codes{(packed[0] & 0x3F3F3F3F) | u64{later(packed[2], packed[0])} << 32,
                                 (packed[1] & 0x3F3F3F3F) | u64{later(packed[2] >> 4, packed[1])} << 32};
  hn::CappedTag<float, 8> const tag;
  hn::RebindToSigned<decltype(tag)> const integers;
  std::array<float, 16> found{};
  HWY_UNROLL(2)
  for (std::size_t half = 0; half < 2; ++half) {
    auto const unit = hn::Set(tag, scale_at(block + 2 * half));
    for (u32 i = 0; i < 8; i += lanes_of<decltype(tag)>) {
      auto const bytes = hn::LoadU(hn::Rebind<u8, decltype(tag)>{}, reinterpret_cast<u8 const*>(&codes[half]) + i);
      hn::StoreU(hn::Mul(unit, hn::ConvertTo(tag, hn::PromoteTo(integers, bytes))), tag, &found[8 * half + i]);
    }
  }
  return found;
}

/// Q4_K, or with a fifth bit Q5_K.
template <bool FifthBit>
HWY_INLINE void decode_k_nibbles(u8 const* HWY_RESTRICT block, float* HWY_RESTRICT out) {
  u8 const* const nibbles = block + (FifthBit ? 48 : 16);
  std::array<float, 16> const scales = all_k_scales(block);
  HWY_UNROLL(8)
  for (u32 run = 0; run < 8; ++run) {
    HWY_UNROLL(8)
    for (u32 i = 0; i < 32; i += run_lanes) {
      auto codes = field(nibbles + 32 * (run / 2) + i, 4 * (run % 2), 4);
      if constexpr (FifthBit) codes = hn::Or(codes, hn::ShiftLeft<4>(field(block + 16 + i, run, 1)));
      hn::StoreU(hn::Sub(scaled(scales[run], codes), hn::Set(run_tag{}, scales[8 + run])), run_tag{},
                 out + 32 * run + i);
    }
  }
}

HWY_INLINE void decode_q6_k(u8 const* block, float* out) {
  float const d = scale_at(block + 208);
  HWY_UNROLL(32)
  for (u32 i = 0; i < 256; i += run_lanes) {
    auto const low = field(block + 64 * (i / 128) + i % 64, 4 * (i / 64 % 2), 4);
    auto const high = field(block + 128 + 32 * (i / 128) + i % 32, 2 * (i / 32 % 4), 2);
    float const scale = d * blocks::real(blocks::signed_byte(block[192 + i / 16]));
    hn::StoreU(scaled(scale, hn::Or(low, hn::ShiftLeft<4>(high)), 32), run_tag{}, out + i);
  }
}

/// Operands are padded, so the last vector may run over.
HWY_NOINLINE bool decode_i8(u8 const* data, u32 count, float* out) {
  for (u32 i = 0; i < count; i += run_lanes) {
    auto const code = hn::LoadU(hn::Rebind<std::int8_t, code_tag>{}, reinterpret_cast<std::int8_t const*>(data + i));
    hn::StoreU(hn::ConvertTo(run_tag{}, hn::PromoteTo(code_tag{}, code)), run_tag{}, out + i);
  }
  return true;
}

/// Likewise, by up to 15 values. 256 times `scale` must be finite.
HWY_INLINE bool decode_e4m3(u8 const* data, u32 count, float scale, float* out) {
  if constexpr (has_f16) {
    hn::CappedTag<std::int16_t, 16> const halves;
    hn::Rebind<hwy::float16_t, run_tag> const part;
    auto const factor = hn::Set(run_tag{}, 256 * scale);
    for (u32 i = 0; i < count; i += lanes_of<decltype(halves)>) {
      auto const code =
          hn::LoadU(hn::Rebind<std::int8_t, decltype(halves)>{}, reinterpret_cast<std::int8_t const*>(data + i));
      // Moved into the fields of an F16, a code is 1/256 of its value, subnormal or not.
      auto const half = hn::And(hn::ShiftLeft<7>(hn::PromoteTo(halves, code)), hn::Set(halves, ~0x4000));
      auto const is_nan = hn::Eq(hn::ShiftLeft<1>(half), hn::Set(halves, 0x7F00));
      HWY_ALIGN std::int16_t staged[lanes_of<decltype(halves)>];
      hn::Store(hn::IfThenElse(is_nan, hn::Set(halves, 0x7E00), half), halves, staged);
      HWY_UNROLL(2)
      for (u32 k = 0; k < std::size(staged); k += run_lanes) {
        auto const values = hn::BitCast(part, hn::LoadU(hn::Rebind<std::int16_t, run_tag>{}, staged + k));
        hn::StoreU(hn::Mul(hn::PromoteTo(run_tag{}, values), factor), run_tag{}, out + i + k);
      }
    }
  }
  return has_f16;
}

template <void (*Decode)(u8 const*, float*)>
HWY_NOINLINE bool decode_each(dtype type, u8 const* data, u32 count, float* out) {
  dtype_traits const traits = traits_of(type);
  for (float const* const end = out + count; out < end; out += traits.block_values, data += traits.block_bytes)
    Decode(data, out);
  return true;
}

inline bool decode_blocks(dtype type, u8 const* data, u32 count, float* out) {
  switch (type) {
    case dtype::i8: return decode_i8(data, count, out);
    case dtype::f8_e4m3: return decode_e4m3(data, count, 1, out);
    case dtype::q8_0: return decode_each<decode_q8_0>(type, data, count, out);
    case dtype::q4_0: return decode_each<decode_q4_0>(type, data, count, out);
    case dtype::q4_k: return decode_each<decode_k_nibbles<false>>(type, data, count, out);
    case dtype::q5_k: return decode_each<decode_k_nibbles<true>>(type, data, count, out);
    case dtype::q6_k: return decode_each<decode_q6_k>(type, data, count, out);
    default: return false;
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
