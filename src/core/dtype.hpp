#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpudiff {

/// Ordered as safetensors orders dtypes in a file, last first. The ggml block types follow.
enum class dtype : std::uint8_t {
  // clang-format off
  boolean, f4, f6_e2m3, f6_e3m2, u8, i8, f8_e5m2, f8_e4m3, f8_e8m0, f8_e4m3fnuz, f8_e5m2fnuz,
  i16, u16, f16, bf16, i32, u32, f32, c64, f64, i64, u64,
  c128, qint8, quint8, qint32,
  q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k, q3_k, q4_k, q5_k, q6_k, q8_k,
  iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s, iq1_s, iq1_m, iq4_nl, iq4_xs, tq1_0, tq2_0, mxfp4, nvfp4, q1_0, q2_0,
  // clang-format on
};

enum class dtype_kind : std::uint8_t {
  floating,
  signed_integer,
  unsigned_integer,
  complex,
  packed,     ///< floats of less than a byte
  quantized,  ///< blocks of values that share scales
  opaque,     ///< the size is known, the values are not
};

struct dtype_traits {
  dtype type;
  std::string_view name;  ///< as safetensors or ggml spells it
  dtype_kind kind;
  std::uint32_t block_values;
  std::uint32_t block_bytes;
};

dtype_traits const& traits_of(dtype type);
inline std::string_view name_of(dtype type) { return traits_of(type).name; }

/// Finds a dtype by its exact name.
std::optional<dtype> dtype_named(std::string_view name);

/// Reads a float dtype as people and torch spell it: `bf16`, `BFloat16`, `torch.half`, `fp8_e4m3`.
std::optional<dtype> parse_float_dtype(std::string_view spelling);

inline bool is_float(dtype type) { return traits_of(type).kind == dtype_kind::floating; }
inline bool is_quantized(dtype type) { return traits_of(type).kind == dtype_kind::quantized; }
inline bool is_decodable(dtype type) { return traits_of(type).kind != dtype_kind::opaque; }

/// Whether values come in blocks that decode to F32, instead of one to a machine word.
inline bool is_blocked(dtype type) { return is_quantized(type) || traits_of(type).kind == dtype_kind::packed; }

/// Whether the values are real numbers, which statistics need.
inline bool is_real(dtype type) { return is_decodable(type) && traits_of(type).kind != dtype_kind::complex; }

/// Whether the values are real and not integers: the tensors that a cast or a delta applies to.
inline bool is_fractional(dtype type) { return is_float(type) || is_blocked(type); }

/// The bytes that `count` values take, a whole number of blocks.
inline std::uint64_t bytes_of(dtype type, std::uint64_t count) {
  dtype_traits const& traits = traits_of(type);
  return count / traits.block_values * traits.block_bytes;
}

}  // namespace gpudiff
