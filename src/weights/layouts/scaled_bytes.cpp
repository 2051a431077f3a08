// FP8 or INT8 weights beside their scales, under any of the names that tools give those.
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

std::optional<std::string> scale_name_of(candidate const& found) {
  std::string const& name = found.seen.name;
  std::vector<std::string> spellings{name + "_scale", name + "_scale_inv"};  // The second multiplies too.
  if (auto const module = found.module_of("weight"); module && is_float(found.seen.type))
    spellings.insert(spellings.end(),
                     {*module + "scale_weight", *module + "scale", *module + "qscale_weight", name + ".scale"});
  for (std::string const& spelling : spellings) {
    if (found.has(spelling)) return spelling;
  }
  return std::nullopt;
}

}  // namespace

recognition_result as_scaled_bytes(candidate& found) {
  dtype const type = found.seen.type;
  bool const is_fp8 = is_float(type) && traits_of(type).block_bytes == 1 && type != dtype::f8_e8m0;
  std::optional<std::string> const scale_name = is_fp8 || type == dtype::i8 ? scale_name_of(found) : std::nullopt;
  if (!scale_name || is_scale(found.seen)) return std::nullopt;
  tensor const codes = found.take(found.seen.name);
  tensor const scales = found.take_scales(*scale_name);
  packed_matrix matrix{.codes = codes.where,
                       .code_type = type,
                       .grid = grid_of(codes.dims, scales, found.declared.box_sides()),
                       .scales = numbers_of(scales)};
  if (found.has(codes.name + "_zero_point"))
    matrix.zeros = numbers_of(
        found.take(codes.name + "_zero_point", {dtype_kind::signed_integer, dtype_kind::floating}, scales.dims));
  if (found.has(codes.name + "_g_idx"))
    matrix.column_groups =
        found.take(codes.name + "_g_idx", {dtype_kind::signed_integer}, {matrix.grid.matrix_columns});
  bool const has_two_bits = type == dtype::f8_e5m2 || type == dtype::f8_e5m2fnuz;
  // W4AFP8 gives each 4-bit code a whole byte.
  std::uint32_t const bits = found.declared.fewest_integer_bits().value_or(8);
  double const expected = !is_fp8 ? integer_error(bits, matrix.grid) : has_two_bits ? e5m2_error : e4m3_error;
  return recognised_weight{
      codes.name,
      codes.dims,
      std::move(matrix),
      {.name = is_fp8 ? std::string{name_of(type)} : formatted("INT{}", bits), .expected_error = expected},
      is_fp8 ? "fp8" : "int8"};
}

}  // namespace gpudiff::weights
