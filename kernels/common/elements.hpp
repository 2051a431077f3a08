#pragma once

#include "core/dtype.hpp"
#include "kernels/common/floats.hpp"

// Reads single elements of the types that have one value to a machine word. Block types are decoded to F32 first.
namespace gpudiff::kernels {

GPUDIFF_SHARED u64 load_pattern(u32 width, u8 const* data, u32 index) {
  switch (width) {
    case 1: return data[index];
    case 2: return load_at<u16>(data, index);
    case 4: return load_at<u32>(data, index);
    default: return load_at<u64>(data, index);
  }
}

GPUDIFF_SHARED void store_pattern(u32 width, u8* data, u32 index, u64 pattern) {
  switch (width) {
    case 1: data[index] = static_cast<u8>(pattern); break;
    case 2: store_at(data, index, static_cast<u16>(pattern)); break;
    case 4: store_at(data, index, static_cast<u32>(pattern)); break;
    default: store_at(data, index, pattern);
  }
}

GPUDIFF_SHARED float bf16_value(u64 pattern) { return same_bits<float>(static_cast<u32>(pattern) << 16); }

/// Exact, but for 64-bit integers past 2^53, which round as NumPy rounds them. Of a complex value, the real part.
GPUDIFF_SHARED double real_value(dtype type, u64 pattern) {
  auto const low = static_cast<u32>(pattern);
  switch (type) {
    case dtype::bf16: return bf16_value(pattern);
    case dtype::f16: return f16_format::decode(low);
    case dtype::f32:
    case dtype::c64: return same_bits<float>(low);
    case dtype::f64: return same_bits<double>(pattern);
    case dtype::f8_e4m3: return e4m3_format::decode(low);
    case dtype::f8_e5m2: return e5m2_format::decode(low);
    case dtype::f8_e4m3fnuz: return e4m3fnuz_format::decode(low);
    case dtype::f8_e5m2fnuz: return e5m2fnuz_format::decode(low);
    case dtype::f8_e8m0: return decode_e8m0(low);
    case dtype::boolean: return low != 0 ? 1 : 0;
    case dtype::i8: return static_cast<std::int8_t>(low);
    case dtype::i16: return static_cast<std::int16_t>(low);
    case dtype::i32: return static_cast<i32>(low);
    case dtype::i64: return static_cast<double>(static_cast<i64>(pattern));
    default: return static_cast<double>(pattern);
  }
}

/// Any element, exactly: (real + residue) + imaginary x i.
struct number {
  double real;
  double residue;  ///< what `real` lost of a 64-bit integer
  double imaginary;
};

GPUDIFF_SHARED number exact_value(dtype type, u64 pattern) {
  number result{real_value(type, pattern), 0, 0};
  if (type == dtype::c64) result.imaginary = same_bits<float>(static_cast<u32>(pattern >> 32));
  if (type == dtype::i64 || type == dtype::u64) {
    u64 const low = pattern & 0xFFFFFFFF;
    result.residue = (real_value(type, pattern - low) - result.real) + static_cast<double>(low);
  }
  return result;
}

/// Decoded elements in memory.
struct elements {
  u8 const* data;
  dtype type;
  u32 width;

  [[nodiscard]] GPUDIFF_SHARED u64 pattern(u32 index) const { return load_pattern(width, data, index); }
  [[nodiscard]] GPUDIFF_SHARED double real(u32 index) const { return real_value(type, pattern(index)); }
  [[nodiscard]] GPUDIFF_SHARED number exact(u32 index) const { return exact_value(type, pattern(index)); }
};

}  // namespace gpudiff::kernels
