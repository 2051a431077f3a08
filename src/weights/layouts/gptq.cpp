// GPTQ: `qweight` [in x bits / 32, out] is packed down its columns, and `qzeros` [groups, out x bits / 32] along its
// rows.
#include "core/text.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

recognition_result as_gptq(candidate& found) {
  std::optional<std::string> const module = found.module_of("qweight");
  if (!module) return std::nullopt;
  value const& settings = found.declared.settings;
  std::string const format =
      lower_case(settings[settings["checkpoint_format"].is_null() ? "format" : "checkpoint_format"].text());
  if (!format.empty() && format != "gptq" && format != "gptq_v2")
    fail(errc::unsupported, "the GPTQ format '{}' is unknown", format);
  if (found.seen.type != dtype::i32 || found.seen.dims.size() != 2)
    fail(errc::unsupported, "its qweight is not a matrix of I32");

  tensor const codes = found.take(found.seen.name);
  std::uint64_t const outputs = codes.dims[1];
  tensor const zeros = found.take_matrix(*module + "qzeros", dtype::i32);
  tensor const scales = found.take(*module + "scales", {dtype_kind::floating}, {zeros.dims[0], outputs});
  auto const bits = static_cast<std::uint32_t>(std::min<std::uint64_t>(zeros.dims[1] * 32 / outputs, 32));
  if (zeros.dims.size() != 2 || bits < 2 || bits > 8 || zeros.dims[1] * 32 != outputs * bits)
    fail_misfit(zeros, formatted("2 to 8 bits for each of {}", counted(outputs, "output")));
  // GPTQModel writes these widths in the same shapes, but split into planes of bits.
  if (bits > 4 && bits < 8) fail(errc::unsupported, "GPTQ of {} bits cannot be decoded", bits);
  if (codes.dims[0] * 32 % bits != 0) fail_misfit(codes, formatted("whole codes of {} bits", bits));

  shape const dims{outputs, codes.dims[0] * 32 / bits};
  packed_matrix matrix{.codes = with_last_axes_swapped(codes).where,
                       .bits = bits,
                       .scales = numbers_of(with_last_axes_swapped(scales)),
                       // The first version stores each zero point less one.
                       .zeros = fields_by_group(zeros, bits, format == "gptq_v2" ? 0 : 1)};
  if (found.has(*module + "g_idx")) {
    matrix.column_groups = found.take(*module + "g_idx", {dtype_kind::signed_integer}, {dims[1]});
    matrix.grid = {dims[0], dims[1], 1, divide_up(dims[1], scales.dims[0]), scales.dims[0]};
  } else {
    matrix.grid = grid_of(dims, with_last_axes_swapped(scales), found.declared.box_sides());
  }
  packing kind{.name = formatted("GPTQ{}", bits), .expected_error = integer_error(bits, matrix.grid)};
  return recognised_weight{
      *module + "weight",
      dims,
      std::move(matrix),
      std::move(kind),
      "gptq",
      found.declared.method.empty()
          ? "no config.json says which GPTQ format this is, so it is read as the first, not as gptq_v2"
          : ""};
}

}  // namespace gpudiff::weights
