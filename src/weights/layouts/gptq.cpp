// GPTQ: `qweight` [in x bits / 32, out] is packed down its columns, and `qzeros` [groups, out x bits / 32] along its
// rows.
#include <algorithm>

#include <cstring>
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/views/view.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

/// Where no config says so. Symmetric zero points are the middle code, and the first version stores each less one.
bool is_second_version(tensor const& zeros, std::uint32_t bits, std::uint64_t outputs) {
  tensor first_group = zeros;
  first_group.dims[0] = 1;
  std::vector<float> stored(outputs);
  fields_by_group(first_group, bits)(0, stored);
  auto const middle = static_cast<float>(1U << (bits - 1));
  for (bool const is_second : {false, true}) {
    if (std::ranges::all_of(stored, [&](float zero) { return zero == middle - (is_second ? 0.0F : 1.0F); }))
      return is_second;
  }
  fail(errc::unsupported, "only a config.json can say whether this is gptq or gptq_v2; name the folder that has it");
}

/// Adds to each word the word whose fields are all one.
tensor with_ones_added(tensor const& words, std::uint32_t bits) {
  std::uint32_t const ones = UINT32_MAX / ((1U << bits) - 1);
  auto const open = [words, ones](std::uint64_t offset, std::uint64_t /*bytes*/) {
    return read_from(offset, [&words, ones](std::uint64_t at, byte_span out) {
      std::vector<std::uint32_t> whole(divide_up(at % 4 + out.size(), 4));
      std::memcpy(whole.data(), words.where.read(at - at % 4, 4 * whole.size()).data(), 4 * whole.size());
      for (std::uint32_t& word : whole) word += ones;
      std::memcpy(out.data(), std::as_bytes(std::span{whole}).subspan(at % 4).data(), out.size());
    });
  };
  return {words, view_of({formatted("words plus {}", ones), {{words.where, words.bytes(), 4, 4}}}, open)};
}

}  // namespace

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
  bool const is_second = found.declared.method.empty() ? is_second_version(zeros, bits, outputs) : format == "gptq_v2";
  // GPTQModel takes the ones off each word as a whole, so that a zero point of 0 borrows from its neighbour.
  bool const borrows = !is_second && bits != 3 && contains(to_json(settings["meta"]["quantizer"]), "gptqmodel");
  packed_matrix matrix{.codes = with_last_axes_swapped(codes).where,
                       .bits = bits,
                       .scales = numbers_of(with_last_axes_swapped(scales)),
                       .zeros = borrows ? fields_by_group(with_ones_added(zeros, bits), bits)
                                        : fields_by_group(zeros, bits, is_second ? 0 : 1)};
  if (found.has(*module + "g_idx")) {
    matrix.column_groups = found.take(*module + "g_idx", {dtype_kind::signed_integer}, {dims[1]});
    matrix.grid = {dims[0], dims[1], 1, divide_up(dims[1], scales.dims[0]), scales.dims[0]};
  } else {
    matrix.grid = grid_of(dims, with_last_axes_swapped(scales), found.declared.box_sides());
  }
  packing kind{.name = formatted("GPTQ{}", bits), .expected_error = integer_error(bits, matrix.grid)};
  return recognised_weight{*module + "weight", dims, std::move(matrix), std::move(kind), "gptq"};
}

}  // namespace gpudiff::weights
