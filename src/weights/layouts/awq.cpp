// AWQ's GEMM form: `qweight` [in, out / 8] and `qzeros` [groups, out / 8] are packed along their rows, in an order of
// its own.
#include "core/text.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

recognition_result as_awq(candidate& found) {
  constexpr field_order order{0, 4, 1, 5, 2, 6, 3, 7};
  std::optional<std::string> const module = found.module_of("qweight");
  if (!module) return std::nullopt;
  tensor const* const stored_scales = found.index.find(*module + "scales");
  bool const looks_like_it = stored_scales != nullptr && stored_scales->dims.size() == 2 &&
                             found.seen.dims.size() == 2 && stored_scales->dims[1] == 8 * found.seen.dims[1];
  if (found.declared.method.empty() ? !looks_like_it : found.declared.method != "awq") return std::nullopt;
  value const& settings = found.declared.settings;
  std::string const version = lower_case(settings[settings["version"].is_null() ? "format" : "version"].text());
  if ((!version.empty() && version != "gemm") || settings["bits"].if_count().value_or(4) != 4 ||
      found.seen.dims.size() != 2)
    fail(errc::unsupported, "of AWQ only the 4-bit GEMM form can be decoded, not '{}'", version);

  tensor const codes = found.take_matrix(found.seen.name, dtype::i32);
  shape const dims{8 * codes.dims[1], codes.dims[0]};
  tensor const zeros = found.take_matrix(*module + "qzeros", dtype::i32);
  if (zeros.dims != shape{zeros.dims[0], codes.dims[1]}) fail_misfit(zeros, formatted("[groups, {}]", codes.dims[1]));
  if (dims[1] % zeros.dims[0] != 0) fail_misfit(codes, formatted("{} whole groups", zeros.dims[0]));
  tensor const scales =
      with_last_axes_swapped(found.take(*module + "scales", {dtype_kind::floating}, {zeros.dims[0], dims[0]}));
  packed_matrix matrix{.codes = transposed_nibbles(codes, order),
                       .bits = 4,
                       .grid = grid_of(dims, scales, found.declared.box_sides()),
                       .scales = numbers_of(scales),
                       .zeros = fields_by_group(zeros, 4, 0, order)};
  packing kind{.name = "AWQ4", .expected_error = integer_error(4, matrix.grid), .is_rescaled = true};
  return recognised_weight{*module + "weight", dims, std::move(matrix), std::move(kind), "awq"};
}

}  // namespace gpudiff::weights
