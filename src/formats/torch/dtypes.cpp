#include "formats/torch/dtypes.hpp"

#include <array>

namespace gpudiff::torch {
namespace {

constexpr auto all_names = std::to_array<dtype_names>({
    {dtype::f32, "float32", "FloatStorage"},
    {dtype::f16, "float16", "HalfStorage"},
    {dtype::bf16, "bfloat16", "BFloat16Storage"},
    {dtype::f64, "float64", "DoubleStorage"},
    {dtype::i64, "int64", "LongStorage"},
    {dtype::i32, "int32", "IntStorage"},
    {dtype::i16, "int16", "ShortStorage"},
    {dtype::i8, "int8", "CharStorage"},
    {dtype::u8, "uint8", "ByteStorage"},
    {dtype::boolean, "bool", "BoolStorage"},
    {dtype::c64, "complex64", "ComplexFloatStorage"},
    {dtype::c128, "complex128", "ComplexDoubleStorage"},
    {dtype::qint8, "qint8", "QInt8Storage"},
    {dtype::quint8, "quint8", "QUInt8Storage"},
    {dtype::qint32, "qint32", "QInt32Storage"},
    {dtype::u16, "uint16", ""},
    {dtype::u32, "uint32", ""},
    {dtype::u64, "uint64", ""},
    {dtype::f8_e4m3, "float8_e4m3fn", ""},
    {dtype::f8_e5m2, "float8_e5m2", ""},
    {dtype::f8_e4m3fnuz, "float8_e4m3fnuz", ""},
    {dtype::f8_e5m2fnuz, "float8_e5m2fnuz", ""},
    {dtype::f8_e8m0, "float8_e8m0fnu", ""},
    {dtype::f4, "float4_e2m1fn_x2", ""},
});

}  // namespace

std::optional<dtype> dtype_of_global(std::string_view global) {
  if (global == "torch.storage.UntypedStorage" || global == "torch.UntypedStorage") return dtype::u8;
  if (!global.starts_with("torch.")) return std::nullopt;
  global.remove_prefix(std::string_view{global.starts_with("torch.cuda.") ? "torch.cuda." : "torch."}.size());
  for (dtype_names const& names : all_names) {
    if (global == names.dtype_name || (!global.empty() && global == names.storage_name)) return names.type;
  }
  return std::nullopt;
}

dtype_names const* names_of(dtype type) {
  for (dtype_names const& names : all_names) {
    if (names.type == type) return &names;
  }
  return nullptr;
}

}  // namespace gpudiff::torch
