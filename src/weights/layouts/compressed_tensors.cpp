// compressed-tensors' `weight_packed`: integers in words, or 4-bit floats in bytes. Its 8-bit forms are scaled bytes.
#include "formats/views/rearranged.hpp"
#include "weights/layouts/fp4.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

recognised_weight packed_floats(candidate& found, std::string const& module) {
  tensor const codes = found.take_matrix(found.seen.name, dtype::u8);
  tensor const scales = found.take_scales(module + "weight_scale");
  recognised_weight weight = fp4_weight(module + "weight", codes, scales, "compressed-tensors");
  if (scales.type == dtype::f8_e8m0) return weight;
  tensor const global = found.take_scales(module + "weight_global_scale");
  if (global.count() != 1) fail_misfit(global, "one value");
  weight.matrix.scales = over(weight.matrix.scales, numbers_of(global), scales.count());
  return weight;
}

/// The shapes alone may allow several widths, of which the settings name one.
std::uint32_t bits_of_codes(declaration const& declared, tensor const& codes, std::uint64_t columns) {
  std::vector<std::uint64_t> widths;
  for (member const& group : declared.settings["config_groups"].members())
    widths.push_back(group.content["weights"]["num_bits"].if_count().value_or(0));
  if (widths.empty()) widths = {4, 8, 2, 3, 5, 6, 7};
  for (std::uint64_t const bits : widths) {
    if (bits >= 1 && bits <= 8 && divide_up(checked_multiply(columns, bits), 32) == codes.dims[1])
      return static_cast<std::uint32_t>(bits);
  }
  fail_misfit(codes, formatted("the codes of {}", counted(columns, "column")));
}

recognised_weight packed_integers(candidate& found, std::string const& module) {
  tensor const codes = found.take_matrix(found.seen.name, dtype::i32);
  if (codes.dims.size() != 2) fail(errc::unsupported, "its packed integers are not one matrix");
  std::array<float, 2> sizes{};
  numbers_of(found.take(module + "weight_shape", {dtype_kind::signed_integer}, {2}))(0, sizes);
  if (sizes[0] != static_cast<float>(codes.dims[0]) || sizes[1] < 1)
    fail_misfit(codes, "the rows that its weight_shape gives");
  shape const dims{codes.dims[0], static_cast<std::uint64_t>(sizes[1])};
  std::uint32_t const bits = bits_of_codes(found.declared, codes, dims[1]);
  if (dims[1] * bits % 8 != 0) fail(errc::unsupported, "its rows end inside a byte");

  tensor const scales = found.take_scales(module + "weight_scale");
  // Each row is padded to whole words.
  packed_matrix matrix{.codes = strided(codes.where, 1, {dims[0], dims[1] * bits / 8}, {4 * codes.dims[1], 1}),
                       .bits = bits,
                       .grid = grid_of(dims, scales, found.declared.box_sides()),
                       .scales = numbers_of(scales),
                       .zeros = constant(static_cast<float>(1U << (bits - 1)))};
  if (found.has(module + "weight_zero_point")) {
    tensor const zeros = found.take(module + "weight_zero_point");
    if (zeros.type != dtype::i32 || scales.count() != dims[0] * matrix.grid.columns)
      fail(errc::unsupported, "its zero points are not packed for each row");
    if (shape const wanted{divide_up(dims[0] * bits, 32), matrix.grid.columns}; zeros.dims != wanted)
      fail_misfit(zeros, shape_text(wanted));
    matrix.zeros = fields_by_group(with_last_axes_swapped(zeros), bits);
  }
  if (found.has(module + "weight_g_idx"))
    matrix.column_groups =
        found.take(module + "weight_g_idx", {dtype_kind::signed_integer}, {matrix.grid.matrix_columns});
  packing kind{.name = formatted("INT{}", bits), .expected_error = integer_error(bits, matrix.grid)};
  return {module + "weight", dims, std::move(matrix), std::move(kind), "compressed-tensors"};
}

}  // namespace

recognition_result as_compressed_tensors(candidate& found) {
  std::optional<std::string> const module = found.module_of("weight_packed");
  if (!module) return std::nullopt;
  if (std::string const& format = found.declared.settings["format"].text(); format.starts_with("marlin"))
    fail(errc::unsupported, "the format '{}' is unknown", format);
  return found.seen.type == dtype::u8 ? packed_floats(found, *module) : packed_integers(found, *module);
}

}  // namespace gpudiff::weights
