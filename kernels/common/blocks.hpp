#pragma once

#include "core/dtype.hpp"
#include "kernels/common/floats.hpp"
#include "kernels/common/iq_grids.hpp"

// Decoders of the block types. Each gives group `g` of a block, its values 8g to 8g + 7, in F32 arithmetic in the
// order that ggml uses. Eight values are one GPU thread's share and one entry of the IQ grids.
namespace gpudiff::kernels {

constexpr u32 group_values = 8;

namespace blocks {

// Blocks are not aligned, so fields are read a byte at a time.
GPUDIFF_SHARED u32 word_at(u8 const* p) { return p[0] | static_cast<u32>(p[1]) << 8; }
GPUDIFF_SHARED u32 dword_at(u8 const* p) { return word_at(p) | word_at(p + 2) << 16; }
GPUDIFF_SHARED float half_at(u8 const* p) { return f16_format::decode(word_at(p)); }
GPUDIFF_SHARED float real(i32 code) { return static_cast<float>(code); }
GPUDIFF_SHARED i32 bits_of(u32 word, u32 first, u32 count) {
  return static_cast<i32>(word >> first & ((1U << count) - 1));
}
GPUDIFF_SHARED i32 signed_byte(u8 byte) { return static_cast<i32>(byte ^ 0x80U) - 0x80; }

/// Nibble `i` in the plain order: low, high, low, high.
GPUDIFF_SHARED i32 nibble(u8 const* p, u32 i) { return bits_of(p[i / 2], 4 * (i % 2), 4); }
/// Value `i` of `2 * half`, of which the low nibbles hold the first half and the high nibbles the second.
GPUDIFF_SHARED i32 split_nibble(u8 const* p, u32 i, u32 half = 16) { return bits_of(p[i % half], 4 * (i / half), 4); }
/// Value `i` of 256 two-bit codes, in runs of 32 that share 32 bytes four at a time.
GPUDIFF_SHARED i32 split_crumb(u8 const* p, u32 i) { return bits_of(p[32 * (i / 128) + i % 32], 2 * (i / 32 % 4), 2); }

/// Q4_K and Q5_K pack eight 6-bit scales and eight 6-bit minimums into 12 bytes.
struct scale_and_minimum {
  float scale;
  float minimum;
};
GPUDIFF_SHARED scale_and_minimum k_scales(u8 const* block, u32 run) {
  u8 const* packed = block + 4;
  i32 const scale = run < 4 ? packed[run] & 63 : (packed[run + 4] & 15) | (packed[run - 4] >> 6) << 4;
  i32 const minimum = run < 4 ? packed[run + 4] & 63 : packed[run + 4] >> 4 | (packed[run] >> 6) << 4;
  return {half_at(block) * real(scale), half_at(block + 2) * real(minimum)};
}

/// Seven stored signs, and an eighth that makes the number of minus signs even.
GPUDIFF_SHARED u32 with_parity(u32 signs) {
  signs &= 127;
  u32 parity = signs ^ signs >> 4;
  parity ^= parity >> 2;
  return signs | ((parity ^ parity >> 1) & 1) << 7;
}

GPUDIFF_SHARED float with_sign(float size, u32 signs, u32 i) { return (signs >> i % 8 & 1) != 0 ? -size : size; }
GPUDIFF_SHARED float iq1_level(u32 entry, u32 i) { return real(bits_of(entry, 2 * (i % 8), 2) - 1); }
GPUDIFF_SHARED float iq2_level(u32 entry, u32 i) {
  return real(bits_of(0x2B1908, 8 * static_cast<u32>(bits_of(entry, 2 * (i % 8), 2)), 8));  // 8, 25 or 43
}
GPUDIFF_SHARED i32 iq3_step(u32 entry, u32 i) { return bits_of(entry, 3 * (i % 4), 3); }

/// Calls `value(i)` for each position in the block that belongs to group `g`.
template <typename Value>
GPUDIFF_SHARED void fill(u32 g, float* out, Value value) {
  for (u32 i = 0; i < group_values; ++i) out[i] = value(group_values * g + i);
}

GPUDIFF_SHARED void f4(u8 const* b, u32 g, float* out) {
  fill(g, out, [=](u32 i) { return decode_e2m1(static_cast<u32>(nibble(b, i))); });
}

GPUDIFF_SHARED void q4_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b)](u32 i) { return d * real(split_nibble(b + 2, i) - 8); });
}

GPUDIFF_SHARED void q4_1(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b), m = half_at(b + 2)](u32 i) { return d * real(split_nibble(b + 4, i)) + m; });
}

GPUDIFF_SHARED i32 five_bits(u8 const* p, u32 i) { return split_nibble(p + 4, i) | bits_of(p[i / 8], i % 8, 1) << 4; }

GPUDIFF_SHARED void q5_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b)](u32 i) { return d * real(five_bits(b + 2, i) - 16); });
}

GPUDIFF_SHARED void q5_1(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b), m = half_at(b + 2)](u32 i) { return d * real(five_bits(b + 4, i)) + m; });
}

GPUDIFF_SHARED void scaled_bytes(float d, u8 const* codes, u32 g, float* out) {
  fill(g, out, [=](u32 i) { return d * real(signed_byte(codes[i])); });
}
GPUDIFF_SHARED void q8_0(u8 const* b, u32 g, float* out) { scaled_bytes(half_at(b), b + 2, g, out); }
GPUDIFF_SHARED void q8_1(u8 const* b, u32 g, float* out) { scaled_bytes(half_at(b), b + 4, g, out); }
GPUDIFF_SHARED void q8_k(u8 const* b, u32 g, float* out) { scaled_bytes(same_bits<float>(dword_at(b)), b + 4, g, out); }

GPUDIFF_SHARED void q2_k(u8 const* b, u32 g, float* out) {
  float const d = half_at(b + 80) * real(b[g / 2] & 15);
  float const m = half_at(b + 82) * real(b[g / 2] >> 4);
  fill(g, out, [=](u32 i) { return d * real(split_crumb(b + 16, i)) - m; });
}

GPUDIFF_SHARED void q3_k(u8 const* b, u32 g, float* out) {
  u32 const run = g / 2;
  i32 const scale = split_nibble(b + 96, run, 8) | bits_of(b[104 + run % 4], 2 * (run / 4), 2) << 4;
  float const d = half_at(b + 108) * real(scale - 32);
  fill(g, out, [=](u32 i) { return d * real(split_crumb(b + 32, i) + 4 * bits_of(b[i % 32], i / 32, 1) - 4); });
}

GPUDIFF_SHARED void q4_k(u8 const* b, u32 g, float* out) {
  scale_and_minimum const k = k_scales(b, g / 4);
  fill(g, out, [=](u32 i) { return k.scale * real(split_nibble(b + 16 + 32 * (i / 64), i % 64, 32)) - k.minimum; });
}

GPUDIFF_SHARED void q5_k(u8 const* b, u32 g, float* out) {
  scale_and_minimum const k = k_scales(b, g / 4);
  fill(g, out, [=](u32 i) {
    i32 const code = split_nibble(b + 48 + 32 * (i / 64), i % 64, 32) | bits_of(b[16 + i % 32], i / 32, 1) << 4;
    return k.scale * real(code) - k.minimum;
  });
}

GPUDIFF_SHARED void q6_k(u8 const* b, u32 g, float* out) {
  float const d = half_at(b + 208) * real(signed_byte(b[192 + g / 2]));
  fill(g, out, [=](u32 i) {
    return d * real((split_nibble(b + 64 * (i / 128), i % 128, 64) | split_crumb(b + 128, i) << 4) - 32);
  });
}

GPUDIFF_SHARED void iq2_group(float d, i32 scale, u32 entry, u32 signs, float* out) {
  float const step = d * (0.5F + real(scale)) * 0.25F;
  fill(0, out, [=](u32 i) { return with_sign(step * iq2_level(entry, i), signs, i); });
}

GPUDIFF_SHARED void iq2_xxs(u8 const* b, u32 g, float* out) {
  u8 const* run = b + 2 + 8 * (g / 4);
  u32 const extra = dword_at(run + 4);
  iq2_group(half_at(b), bits_of(extra, 28, 4), iq2_xxs_grid[run[g % 4]], with_parity(extra >> 7 * (g % 4)), out);
}

GPUDIFF_SHARED void iq2_xs(u8 const* b, u32 g, float* out) {
  u32 const code = word_at(b + 2 + 2 * g);
  iq2_group(half_at(b), nibble(b + 66, g / 2), iq2_xs_grid[code & 511], with_parity(code >> 9), out);
}

GPUDIFF_SHARED void iq2_s(u8 const* b, u32 g, float* out) {
  i32 const index = b[2 + g] | bits_of(b[66 + g / 4], 2 * (g % 4), 2) << 8;
  iq2_group(half_at(b), nibble(b + 74, g / 2), iq2_s_grid[index], b[34 + g], out);
}

GPUDIFF_SHARED void iq3_xxs(u8 const* b, u32 g, float* out) {
  u32 const extra = dword_at(b + 66 + 4 * (g / 4));
  float const d = half_at(b) * (0.5F + real(bits_of(extra, 28, 4))) * 0.5F;
  u32 const signs = with_parity(extra >> 7 * (g % 4));
  fill(g, out, [=](u32 i) {
    i32 const step = iq3_step(iq3_xxs_grid[b[2 + i / 4]], i);
    return with_sign(d * real(step == 7 ? 62 : 8 * step + 4), signs, i);
  });
}

GPUDIFF_SHARED void iq3_s(u8 const* b, u32 g, float* out) {
  float const d = half_at(b) * real(1 + 2 * nibble(b + 106, g / 4));
  fill(g, out, [=](u32 i) {
    i32 const index = b[2 + i / 4] | bits_of(b[66 + i / 32], i / 4 % 8, 1) << 8;
    return with_sign(d * real(2 * iq3_step(iq3_s_grid[index], i) + 1), b[74 + g], i);
  });
}

GPUDIFF_SHARED void iq1_group(float d, i32 scale, i32 index, bool shift_down, float* out) {
  float const step = d * real(2 * scale + 1);
  float const shift = shift_down ? -0.125F : 0.125F;
  fill(0, out, [=, entry = iq1_grid[index]](u32 i) { return step * (iq1_level(entry, i) + shift); });
}

GPUDIFF_SHARED void iq1_s(u8 const* b, u32 g, float* out) {
  u32 const extra = word_at(b + 34 + 2 * (g / 4));
  iq1_group(half_at(b), bits_of(extra, 12, 3), b[2 + g] | bits_of(extra, 3 * (g % 4), 3) << 8, extra >> 15 != 0, out);
}

GPUDIFF_SHARED void iq1_m(u8 const* b, u32 g, float* out) {
  u32 half = 0;
  for (u32 word = 0; word < 4; ++word) half |= static_cast<u32>(b[49 + 2 * word] >> 4) << 4 * word;
  i32 const extra = nibble(b + 32, g);
  i32 const scale = bits_of(word_at(b + 48 + 2 * (g / 8)), 3 * (g / 2 % 4), 3);
  iq1_group(f16_format::decode(half), scale, b[g] | (extra & 7) << 8, (extra & 8) != 0, out);
}

GPUDIFF_SHARED void iq4_nl(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b)](u32 i) { return d * real(iq4_levels[split_nibble(b + 2, i)]); });
}

GPUDIFF_SHARED void iq4_xs(u8 const* b, u32 g, float* out) {
  u32 const run = g / 4;
  float const d = half_at(b) * real((nibble(b + 4, run) | bits_of(word_at(b + 2), 2 * run, 2) << 4) - 32);
  fill(g, out, [=](u32 i) { return d * real(iq4_levels[split_nibble(b + 8 + 16 * run, i % 32)]); });
}

/// A byte is a base-3 fraction of five digits (four in the last bytes); multiplying brings a digit to the top.
GPUDIFF_SHARED void tq1_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b + 52)](u32 i) {
    u32 fraction = i < 160 ? b[i % 32] : i < 240 ? b[32 + i % 16] : b[48 + i % 4];
    for (u32 digit = i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4; digit != 0; --digit) fraction *= 3;
    return d * real(bits_of((fraction & 255) * 3, 8, 2) - 1);
  });
}

GPUDIFF_SHARED void tq2_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b + 64)](u32 i) { return d * real(split_crumb(b, i) - 1); });
}

/// ggml has no -0 among its 4-bit floats, and multiplies twice the value by half the scale.
GPUDIFF_SHARED float doubled_e2m1(i32 code) { return 2 * decode_e2m1(static_cast<u32>(code)) + 0.0F; }

GPUDIFF_SHARED void mxfp4(u8 const* b, u32 g, float* out) {
  float const half_scale = b[0] == 0 ? 0.5F * decode_e8m0(0) : decode_e8m0(b[0] - 1U);
  fill(g, out, [=](u32 i) { return half_scale * doubled_e2m1(split_nibble(b + 1, i)); });
}

GPUDIFF_SHARED void nvfp4(u8 const* b, u32 g, float* out) {
  u32 const code = b[g / 2] & 0x7FU;
  float const half_scale = code == 0x7F ? 0 : 0.5F * e4m3_format::decode(code);
  fill(g, out, [=](u32 i) { return half_scale * doubled_e2m1(split_nibble(b + 4 + 8 * (i / 16), i % 16, 8)); });
}

GPUDIFF_SHARED void q1_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b)](u32 i) { return with_sign(-d, b[2 + g], i); });
}

GPUDIFF_SHARED void q2_0(u8 const* b, u32 g, float* out) {
  fill(g, out, [=, d = half_at(b)](u32 i) { return d * real(bits_of(b[2 + i / 4], 2 * (i % 4), 2) - 1); });
}

template <void (*Decode)(u8 const*, u32, float*)>
struct decoder {
  GPUDIFF_SHARED void operator()(u8 const* block, u32 g, float* out) const { Decode(block, g, out); }
};

}  // namespace blocks

/// Calls `use` with the group decoder of a block type. Dispatch once for many groups.
template <typename Use>
GPUDIFF_SHARED void with_group_decoder(dtype type, Use use) {
  using blocks::decoder;
  switch (type) {
    case dtype::f4: return use(decoder<blocks::f4>{});
    case dtype::q4_0: return use(decoder<blocks::q4_0>{});
    case dtype::q4_1: return use(decoder<blocks::q4_1>{});
    case dtype::q5_0: return use(decoder<blocks::q5_0>{});
    case dtype::q5_1: return use(decoder<blocks::q5_1>{});
    case dtype::q8_0: return use(decoder<blocks::q8_0>{});
    case dtype::q8_1: return use(decoder<blocks::q8_1>{});
    case dtype::q2_k: return use(decoder<blocks::q2_k>{});
    case dtype::q3_k: return use(decoder<blocks::q3_k>{});
    case dtype::q4_k: return use(decoder<blocks::q4_k>{});
    case dtype::q5_k: return use(decoder<blocks::q5_k>{});
    case dtype::q6_k: return use(decoder<blocks::q6_k>{});
    case dtype::q8_k: return use(decoder<blocks::q8_k>{});
    case dtype::iq2_xxs: return use(decoder<blocks::iq2_xxs>{});
    case dtype::iq2_xs: return use(decoder<blocks::iq2_xs>{});
    case dtype::iq2_s: return use(decoder<blocks::iq2_s>{});
    case dtype::iq3_xxs: return use(decoder<blocks::iq3_xxs>{});
    case dtype::iq3_s: return use(decoder<blocks::iq3_s>{});
    case dtype::iq1_s: return use(decoder<blocks::iq1_s>{});
    case dtype::iq1_m: return use(decoder<blocks::iq1_m>{});
    case dtype::iq4_nl: return use(decoder<blocks::iq4_nl>{});
    case dtype::iq4_xs: return use(decoder<blocks::iq4_xs>{});
    case dtype::tq1_0: return use(decoder<blocks::tq1_0>{});
    case dtype::tq2_0: return use(decoder<blocks::tq2_0>{});
    case dtype::mxfp4: return use(decoder<blocks::mxfp4>{});
    case dtype::nvfp4: return use(decoder<blocks::nvfp4>{});
    case dtype::q1_0: return use(decoder<blocks::q1_0>{});
    case dtype::q2_0: return use(decoder<blocks::q2_0>{});
    default: return;  // Not a block type.
  }
}

}  // namespace gpudiff::kernels
