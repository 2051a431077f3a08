#pragma once

#include "kernels/common/portable.hpp"

// Narrow floats to and from F32, in integer arithmetic. Hardware conversions differ between CPUs and GPUs in their
// NaN bits and in whether they saturate; these round to nearest even, as torch does, and give one NaN per type.
namespace gpudiff::kernels {

constexpr u32 f32_infinity = 0x7F800000;
constexpr u32 f32_nan = 0x7FC00000;
constexpr u64 f64_infinity = 0x7FF0000000000000;
constexpr u64 f64_nan = 0x7FF8000000000000;

GPUDIFF_SHARED u32 magnitude_bits(float x) { return same_bits<u32>(x) & 0x7FFFFFFF; }
GPUDIFF_SHARED u64 magnitude_bits(double x) { return same_bits<u64>(x) & 0x7FFFFFFFFFFFFFFF; }
GPUDIFF_SHARED double magnitude(double x) { return same_bits<double>(magnitude_bits(x)); }
GPUDIFF_SHARED bool is_nan(double x) { return magnitude_bits(x) > f64_infinity; }
GPUDIFF_SHARED bool is_finite(double x) { return magnitude_bits(x) < f64_infinity; }

/// What a format does at the top of its range.
enum class top_code : u8 {
  infinity,   ///< as IEEE 754: infinity, then NaNs
  saturates,  ///< E4M3: all ones is NaN, and larger values stop at the maximum
  fnuz,       ///< no infinity and no -0: the sign bit alone is NaN, which larger values become
};

template <u32 ExponentBits, u32 MantissaBits, u32 Bias, top_code Top>
struct minifloat {
  static constexpr u32 sign_bit = 1U << (ExponentBits + MantissaBits);
  static constexpr u32 infinity = ((1U << ExponentBits) - 1) << MantissaBits;
  static constexpr u32 largest = Top == top_code::infinity    ? infinity - 1
                                 : Top == top_code::saturates ? sign_bit - 2
                                                              : sign_bit - 1;
  static constexpr u32 nan = Top == top_code::fnuz ? sign_bit
                             : MantissaBits > 3    ? infinity | 1U << (MantissaBits - 1)
                                                   : sign_bit - 1;
  static constexpr u32 dropped_bits = 23 - MantissaBits;
  static constexpr u32 rebias = (127 - Bias) << 23;
  /// The F32 whose last place is this format's smallest subnormal.
  static constexpr u32 subnormal_magic = rebias + ((dropped_bits + 1) << 23);

  static GPUDIFF_SHARED float decode(u32 code) {
    u32 const unsigned_code = code & (sign_bit - 1);
    u32 const sign = (code & sign_bit) != 0 ? 0x80000000 : 0;
    if (Top == top_code::infinity && unsigned_code == infinity) return same_bits<float>(sign | f32_infinity);
    if (unsigned_code > largest || code == nan) return same_bits<float>(f32_nan);
    if (unsigned_code >> MantissaBits != 0) return same_bits<float>(sign | ((unsigned_code << dropped_bits) + rebias));
    float const subnormal = same_bits<float>(subnormal_magic + unsigned_code) - same_bits<float>(subnormal_magic);
    return same_bits<float>(sign | same_bits<u32>(subnormal));
  }

  /// The code of |x|, which is above `largest` if x does not fit.
  static GPUDIFF_SHARED u32 round_magnitude(float x) {
    u32 const bits = magnitude_bits(x);
    if (bits < rebias + (1U << 23)) {
      return same_bits<u32>(same_bits<float>(bits) + same_bits<float>(subnormal_magic)) - subnormal_magic;
    }
    return (bits - rebias + (1U << (dropped_bits - 1)) - 1 + (bits >> dropped_bits & 1)) >> dropped_bits;
  }

  static GPUDIFF_SHARED u32 encode(float x) {
    if (magnitude_bits(x) > f32_infinity) return nan;
    u32 const sign = same_bits<u32>(x) >> 31 != 0 ? sign_bit : 0;
    u32 const code = round_magnitude(x);
    if (Top == top_code::fnuz) return code > largest ? nan : code == 0 ? 0 : sign | code;
    if (code > largest) return sign | (Top == top_code::infinity ? infinity : largest);
    return sign | code;
  }
};

using f16_format = minifloat<5, 10, 15, top_code::infinity>;
using bf16_format = minifloat<8, 7, 127, top_code::infinity>;
using e5m2_format = minifloat<5, 2, 15, top_code::infinity>;
using e4m3_format = minifloat<4, 3, 7, top_code::saturates>;
using e4m3fnuz_format = minifloat<4, 3, 8, top_code::fnuz>;
using e5m2fnuz_format = minifloat<5, 2, 16, top_code::fnuz>;

/// 2^(code - 127), with NaN at 0xFF and no zero.
GPUDIFF_SHARED float decode_e8m0(u32 code) {
  return same_bits<float>(code == 0xFF ? f32_nan : code == 0 ? 0x00400000 : code << 23);
}

/// A sign and 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
GPUDIFF_SHARED float decode_e2m1(u32 code) {
  float const size = 0.5F * static_cast<float>(0xC8643210U >> (4 * (code & 7)) & 15);
  return (code & 8) != 0 ? -size : size;
}

}  // namespace gpudiff::kernels
