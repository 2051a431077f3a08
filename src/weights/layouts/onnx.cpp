// Codes whose scales and zero points an ONNX graph names.
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {
namespace {

constexpr std::uint32_t nibble_bits = 4;

float nibble_level(unsigned field, bool is_signed) {
  return static_cast<float>(field) - (is_signed && field >= 8 ? 16.0F : 0.0F);
}

/// 4-bit numbers in rows of `row_length`, each of which starts a byte.
number_reader nibbles_of(tensor stored, std::uint64_t count, std::uint64_t row_length, bool is_signed) {
  std::uint64_t const row_fields = round_up(row_length, 2);
  if (stored.bytes() != count / row_length * row_fields / 2)
    fail_misfit(stored, formatted("{} zero points of 4 bits", count));
  return [stored = std::move(stored), row_length, row_fields, is_signed](std::uint64_t first, std::span<float> out) {
    auto const place = [&](std::uint64_t i) { return i / row_length * row_fields + i % row_length; };
    std::uint64_t const start = place(first) / 2;
    std::string const bytes = stored.where.read(start, out.empty() ? 0 : place(first + out.size() - 1) / 2 + 1 - start);
    for (std::size_t i = 0; i < out.size(); ++i) {
      std::uint64_t const at = place(first + i);
      out[i] =
          nibble_level(static_cast<std::uint8_t>(bytes[at / 2 - start]) >> (at % 2 * nibble_bits) & 0xFU, is_signed);
    }
  };
}

/// With as many axes as the weight.
shape shape_of_scales(stated_codes const& stated, std::uint64_t count) {
  shape const& dims = stated.dims;
  if (count == 1) return {};
  auto const rank = static_cast<std::int64_t>(dims.size());
  // A product has a scale for each column, and a convolution for each of its first indexes.
  std::int64_t axis = stated.axis.value_or(rank == 2 && dims[1] == count ? 1 : 0);
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= rank || (rank > 2 && (axis != 0 || stated.block != 0)))
    fail(errc::unsupported, "its scales go along axis {} of {}", axis, rank);
  shape result = stated.block != 0 ? dims : shape(dims.size(), 1);
  result[axis] = divide_up(dims[axis], std::max<std::uint64_t>(stated.block, 1));
  return result;
}

}  // namespace

recognition_result as_onnx(candidate& found) {
  auto const place = found.index.codes.find(found.seen.name);
  if (place == found.index.codes.end()) return std::nullopt;
  stated_codes const& stated = place->second;
  tensor const codes = found.take(found.seen.name);
  tensor scales = found.take_scales(stated.scale);
  std::uint64_t const count = byte_size(dtype::u8, stated.dims);
  std::uint32_t const bits = stated.bits != 0 ? stated.bits : 8;
  if (traits_of(codes.type).block_bytes != 1 || is_blocked(codes.type) || (bits != nibble_bits && bits != 8) ||
      count == 0 || codes.bytes() != divide_up(count, 8 / bits))
    fail(errc::unsupported, "its codes are {} {}, for {} in {} bits", name_of(codes.type), shape_text(codes.dims),
         shape_text(stated.dims), bits);
  shape const boxes = shape_of_scales(stated, scales.count());
  if (element_count(boxes) != scales.count()) fail_misfit(scales, shape_text(boxes));
  scales.dims = boxes;
  bool const is_field = codes.type == dtype::u8;
  packed_matrix matrix{.codes = codes.where,
                       .bits = is_field ? bits : 0,
                       .code_type = codes.type,
                       .grid = grid_of(stated.dims, scales, stated.block != 0 ? shape{stated.block} : shape{}),
                       .scales = numbers_of(scales)};
  if (stated.is_signed) {
    matrix.levels = [](std::uint64_t first, std::span<float> out) {
      for (float& level : out) level = nibble_level(static_cast<unsigned>(first++), true);
    };
  }
  if (stated.is_by_rows) matrix.zeros = constant(static_cast<float>(1U << (bits - 1)));
  if (!stated.zero_point.empty()) {
    tensor const zeros = found.take(stated.zero_point);
    bool const is_packed = bits == nibble_bits && zeros.type == dtype::u8;
    if (!is_packed && (zeros.count() != scales.count() || !is_real(zeros.type) || is_blocked(zeros.type)))
      fail_misfit(zeros, "a zero point for each scale");
    matrix.zeros =
        is_packed ? nibbles_of(zeros, scales.count(),
                               stated.is_by_rows && !boxes.empty() ? boxes.back() : scales.count(), stated.is_signed)
                  : numbers_of(zeros);
  }
  std::string name = codes.name;
  for (std::string_view const ending : {"_quantized", "_Q4", "_Q8"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  double const expected = is_float(codes.type) ? e4m3_error : integer_error(bits, matrix.grid);
  return recognised_weight{name,
                           stated.dims,
                           std::move(matrix),
                           {.name = is_float(codes.type) ? std::string{name_of(codes.type)} : formatted("INT{}", bits),
                            .expected_error = expected},
                           "onnx"};
}

}  // namespace gpudiff::weights
