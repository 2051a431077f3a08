// MLX: `weight` is a stream of codes in U32 words, beside `scales` and, in its affine mode, `biases`.
#include <algorithm>

#include "weights/layouts/fp4.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

/// NVFP4 may have the largest size in each matrix, which stands for the largest level times the largest scale.
recognised_weight four_bit_floats(candidate& found, std::string const& module, tensor const& codes,
                                  tensor const& scales) {
  recognised_weight weight = fp4_weight(codes.name, codes, scales, "mlx");
  if (scales.type != dtype::f8_e4m3 || !found.has(module + "global_scale")) return weight;
  tensor const largest = found.take_scales(module + "global_scale");
  if (largest.count() != 1 && (codes.dims.size() != 3 || largest.count() != codes.dims[0]))
    fail_misfit(largest, "one value for each matrix");
  weight.matrix.scales = times(weight.matrix.scales, over(numbers_of(largest), constant(6 * 448), largest.count()),
                               scales.count() / largest.count());
  return weight;
}

}  // namespace

recognition_result as_mlx(candidate& found) {
  std::optional<std::string> const module = found.seen.type == dtype::u32 ? found.module_of("weight") : std::nullopt;
  if (!module || !found.has(*module + "scales")) return std::nullopt;
  if (found.declared.method.empty())
    fail(errc::unsupported, "MLX's bits and group size are in config.json, which is missing");
  std::string const path = module->substr(found.declared.prefix.size());
  value const& own = found.declared.settings[path.substr(0, path.rfind('.'))];
  value const& settings = own.if_object() != nullptr ? own : found.declared.settings;
  std::string const mode = settings["mode"].is_null() ? "affine" : settings["mode"].text();

  tensor const codes = found.take_matrix(found.seen.name, dtype::u32);
  tensor const scales = found.take_scales(*module + "scales", mode == "nvfp4" ? dtype::f8_e4m3 : dtype::f8_e8m0);
  if (mode == "mxfp4" || mode == "nvfp4") return four_bit_floats(found, *module, codes, scales);
  auto const bits = static_cast<std::uint32_t>(std::min<std::uint64_t>(settings["bits"].if_count().value_or(0), 32));
  if ((mode != "affine" && mode != "mxfp8") || bits < 1 || bits > 8 || (mode == "mxfp8" && bits != 8))
    fail(errc::unsupported, "MLX's mode '{}' with {} bits is unknown", mode, bits);
  if (codes.dims.back() * 32 % bits != 0) fail_misfit(codes, formatted("whole codes of {} bits", bits));

  shape dims = codes.dims;
  dims.back() = dims.back() * 32 / bits;
  std::uint64_t const group = std::clamp<std::uint64_t>(settings["group_size"].if_count().value_or(64), 1, dims.back());
  if (dims.back() % group != 0) fail_misfit(codes, formatted("whole groups of {} codes", group));
  shape wanted = dims;
  wanted.back() = dims.back() / group;
  if (scales.dims != wanted) fail_misfit(scales, shape_text(wanted));
  packed_matrix matrix{
      .codes = codes.where, .grid = {1, dims.back(), 1, group, wanted.back()}, .scales = numbers_of(scales)};
  packing kind{.name = "F8_E4M3", .expected_error = e4m3_error};
  if (mode == "mxfp8") {
    matrix.code_type = dtype::f8_e4m3;
  } else {
    matrix.bits = bits;
    matrix.biases = numbers_of(found.take(*module + "biases", {dtype_kind::floating}, wanted));
    kind = {.name = formatted("MLX{}", bits), .expected_error = integer_error(bits, matrix.grid)};
  }
  return recognised_weight{codes.name, dims, std::move(matrix), std::move(kind), "mlx"};
}

}  // namespace gpudiff::weights
