#pragma once

#include "core/error.hpp"
#include "core/shape.hpp"
#include "formats/byte_cursor.hpp"

// Protocol buffers, field by field. protozero wants a whole message in memory, and a model's holds its weights.
namespace gpudiff::onnx {

struct field {
  enum class encoding { varint = 0, eight_bytes = 1, delimited = 2, four_bytes = 5 };

  std::uint64_t number;
  encoding wire;
  /// A varint's value. Else how many bytes follow.
  std::uint64_t size;
};

inline std::uint64_t take_varint(byte_cursor& input) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    auto const byte = input.take_number<std::uint8_t>();
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  fail(errc::corrupt_file, "the ONNX model has a damaged number at offset {}", input.position());
}

/// Calls `visit` for each field in the next `bytes`. What it leaves of a field is passed over.
template <typename Visit>
void for_each_field(byte_cursor& input, std::uint64_t bytes, Visit const& visit) {
  using enum field::encoding;
  std::uint64_t const end = checked_add(input.position(), bytes);
  while (input.position() < end) {
    std::uint64_t const tag = take_varint(input);
    field next{tag >> 3U, static_cast<field::encoding>(tag & 7U), 0};
    if (next.wire == varint || next.wire == delimited) next.size = take_varint(input);
    if (next.wire == eight_bytes || next.wire == four_bytes) next.size = next.wire == eight_bytes ? 8 : 4;
    std::uint64_t const after = checked_add(input.position(), next.wire == varint ? 0 : next.size);
    if (after > input.position() + input.remaining())
      input.skip(next.size);  // It throws, and says how much is missing.
    bool const is_known = next.wire == varint || next.wire == delimited || next.size != 0;
    if (is_known && next.number != 0 && after <= end) visit(next);
    if (!is_known || next.number == 0 || after > end || input.position() > after)
      fail(errc::corrupt_file, "the ONNX model is damaged at offset {}", input.position());
    input.skip(after - input.position());
  }
}

inline std::string take_text(byte_cursor& input, field const& found) {
  return found.wire == field::encoding::delimited ? std::string{input.take(found.size)} : std::string{};
}

/// A repeated field of varints is packed, or comes one by one.
template <typename Take>
void for_each_varint(byte_cursor& input, field const& found, Take const& take) {
  if (found.wire == field::encoding::varint) return take(found.size);
  for (std::uint64_t const end = input.position() + found.size; input.position() < end;) take(take_varint(input));
}

}  // namespace gpudiff::onnx
