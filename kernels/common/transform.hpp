#pragma once

#include <cmath>

#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Whether the transform kernel can write this type.
constexpr bool is_encodable(dtype type) {
  return type <= dtype::u64 && type != dtype::f4 && type != dtype::f6_e2m3 && type != dtype::f6_e3m2 &&
         type != dtype::f8_e8m0 && type != dtype::c64;
}

/// Computes output elements and counts what the output type loses.
class transformer {
 public:
  loss_partial loss{};

  GPUDIFF_SHARED u64 apply(segment const& work, elements const& a, elements const& b, u32 index) {
    if (work.op == transform_op::cast) return cast(a.exact(index), work.out.type);
    double const left = a.real(index);
    double const right = b.real(index);
    // torch narrows both sides to F32 and computes there.
    double const result =
        work.out.type == dtype::f64 ? combine<double>(work, left, right) : combine<float>(work, left, right);
    return encode_float(result, is_finite(left) && is_finite(right), work.out.type);
  }

  GPUDIFF_SHARED void merge(transformer const& other) {
    loss.overflowed += other.loss.overflowed;
    loss.underflowed += other.loss.underflowed;
  }

  GPUDIFF_SHARED u64 encode_float(double x, bool from_finite, dtype type) {
    switch (type) {
      case dtype::f16: return narrow<f16_format>(x, from_finite);
      case dtype::bf16: return narrow<bf16_format>(x, from_finite);
      case dtype::f8_e4m3: return narrow<e4m3_format>(x, !is_nan(x));  // These three have no infinity to keep.
      case dtype::f8_e4m3fnuz: return narrow<e4m3fnuz_format>(x, !is_nan(x));
      case dtype::f8_e5m2fnuz: return narrow<e5m2fnuz_format>(x, !is_nan(x));
      case dtype::f8_e5m2: return narrow<e5m2_format>(x, from_finite);
      case dtype::f64:
        loss.overflowed += from_finite && !is_finite(x) ? 1 : 0;
        return is_nan(x) ? f64_nan : same_bits<u64>(x);
      default: {
        auto const single = static_cast<float>(x);
        loss.overflowed += from_finite && magnitude_bits(single) >= f32_infinity ? 1 : 0;
        loss.underflowed += single == 0 && x != 0 ? 1 : 0;
        return is_nan(x) ? f32_nan : same_bits<u32>(single);
      }
    }
  }

 private:
  template <typename Real>
  static GPUDIFF_SHARED Real combine(segment const& work, double a, double b) {
    if (work.op == transform_op::subtract) return static_cast<Real>(b) - static_cast<Real>(a);
    return static_cast<Real>(a) + static_cast<Real>(work.scale) * static_cast<Real>(b);
  }
  GPUDIFF_SHARED u64 cast(number const& x, dtype type) {
    switch (type) {
      case dtype::boolean: return x.real != 0 ? 1 : 0;
      case dtype::u8: return encode_integer(x, 0, 0x1p8);
      case dtype::i8: return encode_integer(x, -0x1p7, 0x1p7);
      case dtype::u16: return encode_integer(x, 0, 0x1p16);
      case dtype::i16: return encode_integer(x, -0x1p15, 0x1p15);
      case dtype::u32: return encode_integer(x, 0, 0x1p32);
      case dtype::i32: return encode_integer(x, -0x1p31, 0x1p31);
      case dtype::u64: return encode_integer(x, 0, 0x1p64);
      case dtype::i64: return encode_integer(x, -0x1p63, 0x1p63);
      default: return encode_float(x.real, is_finite(x.real), type);
    }
  }

  /// Rounds to nearest, since an index of 40.99999 means 41. Values outside [lowest, past_highest) saturate.
  GPUDIFF_SHARED u64 encode_integer(number const& x, double lowest, double past_highest) {
    double const whole = rint(x.real);
    auto const highest = past_highest == 0x1p64 ? ~u64{0} : static_cast<u64>(past_highest) - 1;
    auto const residue = static_cast<u64>(static_cast<i64>(x.residue));
    if (whole == past_highest && x.residue < 0) return highest + 1 + residue;
    if (whole >= lowest && whole < past_highest) {
      loss.underflowed += whole == 0 && x.real != 0 ? 1 : 0;
      return (whole < 0 ? static_cast<u64>(static_cast<i64>(whole)) : static_cast<u64>(whole)) + residue;
    }
    ++loss.overflowed;
    return is_nan(whole) ? 0 : whole < lowest ? static_cast<u64>(static_cast<i64>(lowest)) : highest;
  }

  /// F64 narrows through F32, as in torch.
  template <typename Format>
  GPUDIFF_SHARED u64 narrow(double x, bool should_fit) {
    auto const single = static_cast<float>(x);
    u32 const code = Format::round_magnitude(single);
    loss.overflowed += should_fit && code > Format::largest ? 1 : 0;
    loss.underflowed += code == 0 && x != 0 ? 1 : 0;
    return Format::encode(single);
  }
};

}  // namespace gpudiff::kernels
