#include "formats/onnx/tensor_proto.hpp"

#include <charconv>
#include <utility>

#include "formats/limits.hpp"

namespace gpudiff::onnx {
namespace {

/// By TensorProto.DataType.
std::optional<dtype> dtype_numbered(std::uint64_t number) {
  using enum dtype;
  constexpr auto types = std::to_array<std::optional<dtype>>(
      {{},  f32, u8,   i8,   u16,     i16,         i32,     i64,         {}, boolean, f16, f64,    u32,
       u64, c64, c128, bf16, f8_e4m3, f8_e4m3fnuz, f8_e5m2, f8_e5m2fnuz, u8, u8,      f4,  f8_e8m0});
  return number < types.size() ? types.at(number) : std::nullopt;
}
constexpr std::uint64_t text_type = 8;
constexpr std::uint64_t unsigned_nibbles = 21;
constexpr std::uint64_t signed_nibbles = 22;

/// The fields of a TensorProto, which may come in any order.
struct tensor_fields {
  std::string name;
  shape dims;
  std::uint64_t type = 0;
  /// Raw data, and packed floats.
  std::vector<std::pair<location, std::uint64_t>> pieces;
  std::string loose_floats;
  /// Integers and small floats, one varint each.
  std::vector<std::pair<location, std::uint64_t>> packed_varints;
  std::vector<std::uint64_t> loose_varints;
  std::map<std::string, std::string> external;
  bool is_external = false;

  void take(byte_cursor& input, field const& found) {
    bool const is_delimited = found.wire == field::encoding::delimited;
    switch (found.number) {
      case 1:
        return for_each_varint(input, found, [&](std::uint64_t size) {
          if (dims.size() == limits::dimensions)
            fail(errc::unsupported, "a tensor is past the limit of {} dimensions", limits::dimensions);
          dims.push_back(size);
        });
      case 2: type = found.size; break;
      case 3: fail(errc::unsupported, "a tensor is stored in segments, which is unsupported");
      case 4:
      case 9:
      case 10:
        if (is_delimited) pieces.emplace_back(input.skip(found.size), found.size);
        if (!is_delimited && found.wire != field::encoding::varint) loose_floats += input.take(found.size);
        break;
      case 5:
      case 7:
      case 11:
        if (is_delimited) packed_varints.emplace_back(input.skip(found.size), found.size);
        if (!is_delimited) loose_varints.push_back(found.size);
        break;
      case 8: name = take_text(input, found); break;
      case 13: return take_external_entry(input, found);
      case 14: is_external = found.size == 1; break;
      default: break;
    }
  }

  void take_external_entry(byte_cursor& input, field const& found) {
    std::array<std::string, 2> entry;
    for_each_field(input, found.size, [&](field const& part) {
      if (part.number <= 2) entry.at(part.number - 1) = take_text(input, part);
    });
    external[entry[0]] = entry[1];
  }
};

std::pair<location, std::uint64_t> external_data(tensor_fields& stored, std::uint64_t needed,
                                                 data_opener const& open_data) {
  auto const number = [&](char const* key, std::uint64_t otherwise) {
    std::string const& text = stored.external[key];
    if (!text.empty() && std::from_chars(text.data(), text.data() + text.size(), otherwise).ec != std::errc{})
      fail(errc::corrupt_file, "the {} of its external data is no number", key);
    return otherwise;
  };
  std::shared_ptr<input_file const> const file = open_data(stored.external["location"]);
  std::uint64_t const offset = number("offset", 0);
  if (std::uint64_t const end = checked_add(offset, needed); end > file->size())
    fail(errc::corrupt_file, "{} is truncated: it has {} bytes, and must have {}", file->path(), file->size(), end);
  return {whole_file(file).after(offset), number("length", needed)};
}

/// Values that are not stored as they are in memory are decoded now.
std::pair<location, std::uint64_t> inline_data(tensor_fields& stored, std::uint32_t width,
                                               std::uint64_t& decoded_bytes) {
  if (stored.pieces.size() == 1 && stored.loose_floats.empty()) return stored.pieces[0];
  std::string bytes = std::move(stored.loose_floats);
  auto const make_room = [&](std::uint64_t more) {
    if ((decoded_bytes += more) > limits::header_bytes)
      fail(errc::unsupported, "the values that are not raw data are past the limit of {}",
           human_bytes(limits::header_bytes));
  };
  auto const add = [&](std::uint64_t number) {
    make_room(width);
    bytes.append(reinterpret_cast<char const*>(&number), std::min<std::size_t>(width, sizeof number));
  };
  for (auto const& [where, size] : stored.pieces) {
    make_room(size);
    bytes += where.read(0, size);
  }
  for (auto const& [where, size] : stored.packed_varints) {
    for (byte_cursor input{where, size, "a list of integers"}; input.remaining() != 0;) add(take_varint(input));
  }
  for (std::uint64_t const number : stored.loose_varints) add(number);
  std::uint64_t const size = bytes.size();
  return {in_memory(std::move(bytes)), size};
}

}  // namespace

stored_tensor tensor_reader::read(byte_cursor& input, std::uint64_t bytes) {
  tensor_fields stored;
  for_each_field(input, bytes, [&](field const& found) { stored.take(input, found); });
  stored_tensor result{.content = {{stored.name, dtype::u8, stored.dims}, {}},
                       .is_text = stored.type == text_type,
                       .is_signed = stored.type == signed_nibbles};
  std::optional<dtype> const type = dtype_numbered(stored.type);
  if (!type) return result;
  with_context(formatted("tensor '{}'", stored.name), [&] {
    tensor& entry = result.content;
    if (stored.type == unsigned_nibbles || stored.type == signed_nibbles)
      result.nibble_dims = std::exchange(entry.dims, {divide_up(byte_size(dtype::u8, entry.dims), 2)});
    entry.type = *type;
    std::uint64_t const needed = byte_size(entry.type, entry.dims);
    auto const [where, size] = stored.is_external ? external_data(stored, needed, open_data_)
                                                  : inline_data(stored, traits_of(*type).block_bytes, decoded_bytes_);
    if (size != needed)
      fail(errc::corrupt_file, "{} {} needs {} bytes, but it has {}", name_of(*type), shape_text(stored.dims), needed,
           size);
    entry.where = where;
  });
  return result;
}

}  // namespace gpudiff::onnx
