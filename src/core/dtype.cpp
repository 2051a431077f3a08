#include "core/dtype.hpp"

#include <array>
#include <string>
#include <utility>

#include "core/text.hpp"

namespace gpudiff {
namespace {

using kind = dtype_kind;

constexpr auto all_traits = std::to_array<dtype_traits>({
    {dtype::boolean, "BOOL", kind::unsigned_integer, 1, 1},
    {dtype::f4, "F4", kind::packed, 2, 1},
    // safetensors does not say how 6-bit values are packed.
    {dtype::f6_e2m3, "F6_E2M3", kind::opaque, 4, 3},
    {dtype::f6_e3m2, "F6_E3M2", kind::opaque, 4, 3},
    {dtype::u8, "U8", kind::unsigned_integer, 1, 1},
    {dtype::i8, "I8", kind::signed_integer, 1, 1},
    {dtype::f8_e5m2, "F8_E5M2", kind::floating, 1, 1},
    {dtype::f8_e4m3, "F8_E4M3", kind::floating, 1, 1},
    {dtype::f8_e8m0, "F8_E8M0", kind::floating, 1, 1},
    {dtype::f8_e4m3fnuz, "F8_E4M3FNUZ", kind::floating, 1, 1},
    {dtype::f8_e5m2fnuz, "F8_E5M2FNUZ", kind::floating, 1, 1},
    {dtype::i16, "I16", kind::signed_integer, 1, 2},
    {dtype::u16, "U16", kind::unsigned_integer, 1, 2},
    {dtype::f16, "F16", kind::floating, 1, 2},
    {dtype::bf16, "BF16", kind::floating, 1, 2},
    {dtype::i32, "I32", kind::signed_integer, 1, 4},
    {dtype::u32, "U32", kind::unsigned_integer, 1, 4},
    {dtype::f32, "F32", kind::floating, 1, 4},
    {dtype::c64, "C64", kind::complex, 1, 8},
    {dtype::f64, "F64", kind::floating, 1, 8},
    {dtype::i64, "I64", kind::signed_integer, 1, 8},
    {dtype::u64, "U64", kind::unsigned_integer, 1, 8},
    {dtype::c128, "C128", kind::opaque, 1, 16},
    {dtype::qint8, "QINT8", kind::opaque, 1, 1},
    {dtype::quint8, "QUINT8", kind::opaque, 1, 1},
    {dtype::qint32, "QINT32", kind::opaque, 1, 4},
    {dtype::q4_0, "Q4_0", kind::quantized, 32, 18},
    {dtype::q4_1, "Q4_1", kind::quantized, 32, 20},
    {dtype::q5_0, "Q5_0", kind::quantized, 32, 22},
    {dtype::q5_1, "Q5_1", kind::quantized, 32, 24},
    {dtype::q8_0, "Q8_0", kind::quantized, 32, 34},
    {dtype::q8_1, "Q8_1", kind::quantized, 32, 36},
    {dtype::q2_k, "Q2_K", kind::quantized, 256, 84},
    {dtype::q3_k, "Q3_K", kind::quantized, 256, 110},
    {dtype::q4_k, "Q4_K", kind::quantized, 256, 144},
    {dtype::q5_k, "Q5_K", kind::quantized, 256, 176},
    {dtype::q6_k, "Q6_K", kind::quantized, 256, 210},
    {dtype::q8_k, "Q8_K", kind::quantized, 256, 292},
    {dtype::iq2_xxs, "IQ2_XXS", kind::quantized, 256, 66},
    {dtype::iq2_xs, "IQ2_XS", kind::quantized, 256, 74},
    {dtype::iq2_s, "IQ2_S", kind::quantized, 256, 82},
    {dtype::iq3_xxs, "IQ3_XXS", kind::quantized, 256, 98},
    {dtype::iq3_s, "IQ3_S", kind::quantized, 256, 110},
    {dtype::iq1_s, "IQ1_S", kind::quantized, 256, 50},
    {dtype::iq1_m, "IQ1_M", kind::quantized, 256, 56},
    {dtype::iq4_nl, "IQ4_NL", kind::quantized, 32, 18},
    {dtype::iq4_xs, "IQ4_XS", kind::quantized, 256, 136},
    {dtype::tq1_0, "TQ1_0", kind::quantized, 256, 54},
    {dtype::tq2_0, "TQ2_0", kind::quantized, 256, 66},
    {dtype::mxfp4, "MXFP4", kind::quantized, 32, 17},
    {dtype::nvfp4, "NVFP4", kind::quantized, 64, 36},
    {dtype::q1_0, "Q1_0", kind::quantized, 128, 18},
    {dtype::q2_0, "Q2_0", kind::quantized, 64, 18},
});

constexpr bool follows_enum_order() {
  for (std::size_t i = 0; i < all_traits.size(); ++i) {
    if (static_cast<std::size_t>(all_traits[i].type) != i) return false;
  }
  return all_traits.back().type == dtype::q2_0;
}
static_assert(follows_enum_order());

constexpr auto float_spellings = std::to_array<std::pair<std::string_view, dtype>>({
    {"f64", dtype::f64},
    {"double", dtype::f64},
    {"f32", dtype::f32},
    {"f", dtype::f32},  // "float"
    {"single", dtype::f32},
    {"f16", dtype::f16},
    {"half", dtype::f16},
    {"bf16", dtype::bf16},
    {"f8e4m3", dtype::f8_e4m3},
    {"f8e4m3fn", dtype::f8_e4m3},
    {"e4m3", dtype::f8_e4m3},
    {"f8e5m2", dtype::f8_e5m2},
    {"e5m2", dtype::f8_e5m2},
});

}  // namespace

dtype_traits const& traits_of(dtype type) { return all_traits[static_cast<std::size_t>(type)]; }

std::optional<dtype> dtype_named(std::string_view name) {
  for (dtype_traits const& traits : all_traits) {
    if (traits.name == name) return traits.type;
  }
  return std::nullopt;
}

std::optional<dtype> parse_float_dtype(std::string_view spelling) {
  std::string text = lower_case(trimmed(spelling));
  if (text == "f") return std::nullopt;
  for (std::string_view const noise : {"torch.", "_", "-"}) text = replace_all(text, noise, "");
  text = replace_all(replace_all(text, "float", "f"), "fp", "f");
  for (auto const& [known, type] : float_spellings) {
    if (text == known) return type;
  }
  return std::nullopt;
}

}  // namespace gpudiff
