// bitsandbytes: NF4 and FP4, whose shape and block size are JSON in a tensor, and int8 with a scale for each row.
#include <algorithm>
#include <numeric>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

constexpr std::string_view state_marker = ".quant_state.bitsandbytes__";

std::uint64_t block_size_in(value const& state, char const* key) {
  std::uint64_t const size = state[key].if_count().value_or(0);
  if (size == 0) fail(errc::corrupt_file, "its quant_state has no '{}'", key);
  return size;
}

/// With double quantization, the scales are themselves bytes that pick a level.
number_reader nested_scales(candidate& found, std::string const& name, value const& state, std::uint64_t blocks) {
  tensor const codes = found.take(name + ".absmax", {dtype_kind::unsigned_integer}, {blocks});
  if (codes.type != dtype::u8) fail_misfit(codes, "U8");
  std::uint64_t const run = block_size_in(state, "nested_blocksize");
  tensor const map = found.take(name + ".nested_quant_map", {dtype_kind::floating}, {256});
  auto const levels = [codes, map](std::uint64_t first, std::span<float> out) {
    std::array<float, 256> table{};
    numbers_of(map)(0, table);
    std::string const bytes = codes.where.read(first, out.size());
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = table[static_cast<unsigned char>(bytes[i])];
  };
  number_reader const scaled = times(
      levels, numbers_of(found.take(name + ".nested_absmax", {dtype_kind::floating}, {divide_up(blocks, run)})), run);
  std::optional<double> const offset = state["nested_offset"].if_number();
  if (!offset) fail(errc::corrupt_file, "its quant_state has no 'nested_offset'");
  return [scaled, offset = static_cast<float>(*offset)](std::uint64_t first, std::span<float> out) {
    scaled(first, out);
    for (float& scale : out) scale += offset;
  };
}

recognised_weight four_bit_weight(candidate& found) {
  constexpr std::uint64_t longest_state = 1 << 16;
  std::string const name = found.seen.name.substr(0, found.seen.name.rfind(state_marker));
  tensor const codes = found.take(name);  // Bytes, whatever dtype it claims for FSDP's sake.
  tensor const text = found.take(found.seen.name);
  value const state = with_context(
      "its quant_state", [&] { return parse_json(text.where.read(0, std::min(text.bytes(), longest_state))); });
  shape dims;
  for (value const& size : state["shape"].items()) dims.push_back(size.if_count().value_or(0));
  std::uint64_t const count = element_count(dims);
  if (codes.bytes() != divide_up(count, 2)) fail_misfit(codes, formatted("4 bits for each of {}", shape_text(dims)));

  std::uint64_t const block = std::min(block_size_in(state, "blocksize"), count);
  std::uint64_t const blocks = divide_up(count, block);
  // Blocks ignore the weight's rows. Decoding is quicker with many of them to a row of the grid.
  std::uint64_t const in_row = std::gcd(blocks, divide_up(4096, block));
  packed_matrix matrix{.codes = codes.where,
                       .bits = 4,
                       .high_nibble_first = true,
                       .levels = numbers_of(found.take(name + ".quant_map", {dtype_kind::floating}, {16})),
                       .grid = {1, in_row * block, 1, block, in_row}};
  matrix.scales = state["nested_blocksize"].is_null()
                      ? numbers_of(found.take(name + ".absmax", {dtype_kind::floating}, {blocks}))
                      : nested_scales(found, name, state, blocks);
  bool const is_nf4 = found.seen.name.ends_with("nf4");
  return {name,
          dims,
          std::move(matrix),
          {.name = is_nf4 ? "NF4" : "FP4", .expected_error = is_nf4 ? 0.092 : 0.122},
          "bitsandbytes"};
}

recognised_weight eight_bit_weight(candidate& found, std::string const& module) {
  tensor const codes = found.take_matrix(module + "weight", dtype::i8);
  tensor const scales = found.take(found.seen.name, {dtype_kind::floating}, {codes.dims[0]});
  if (found.has(module + "weight_format") && found.take(module + "weight_format").where.read(0, 1)[0] != 0)
    fail(errc::unsupported, "its int8 weights are stored in a GPU's tiles, not in rows");
  packed_matrix matrix{.codes = codes.where,
                       .code_type = dtype::i8,
                       .grid = grid_of(codes.dims, scales),
                       .scales = over(numbers_of(scales), constant(127), scales.count())};
  packing kind{.name = "INT8", .expected_error = integer_error(8, matrix.grid)};
  return {codes.name, codes.dims, std::move(matrix), std::move(kind), "bitsandbytes"};
}

}  // namespace

recognition_result as_bitsandbytes(candidate& found) {
  if (found.seen.type == dtype::u8 && contains(found.seen.name, state_marker)) return four_bit_weight(found);
  if (auto const module = found.module_of("SCB")) return eight_bit_weight(found, *module);
  return std::nullopt;
}

}  // namespace gpudiff::weights
