#include "formats/torch/numpy.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ranges.hpp"
#include "core/utf8.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff::torch {
namespace {

using pickle::heap;
using pickle::item;
using pickle::kind;

constexpr auto numpy_codes = std::to_array<std::pair<std::string_view, dtype>>({
    {"f2", dtype::f16},
    {"f4", dtype::f32},
    {"f8", dtype::f64},
    {"i1", dtype::i8},
    {"i2", dtype::i16},
    {"i4", dtype::i32},
    {"i8", dtype::i64},
    {"u1", dtype::u8},
    {"u2", dtype::u16},
    {"u4", dtype::u32},
    {"u8", dtype::u64},
    {"b1", dtype::boolean},
    {"c8", dtype::c64},
    {"c16", dtype::c128},
});

/// The two ways in which an array is pickled, brought to one form.
struct pickled_array {
  item type, dims, content;
  bool is_column_major = false;
  /// If present, the array is the stored one with its axes in this order.
  item axes{};
  bool is_masked = false;
};

std::optional<pickled_array> parts_of_array(heap const& objects, item found) {
  std::string_view const function = objects.function_of(found);
  if (!function.starts_with("numpy.")) return std::nullopt;
  if (function.ends_with("._frombuffer")) {
    return pickled_array{objects.argument(found, 1), objects.argument(found, 2), objects.argument(found, 0),
                         objects.text(objects.argument(found, 3)) == "F", objects.argument(found, 4)};
  }
  bool const is_masked = function.ends_with("._mareconstruct");
  if (!is_masked && !function.ends_with("._reconstruct")) return std::nullopt;
  item const state = objects.state_of(found);
  return pickled_array{
      objects.at(state, 2), objects.at(state, 1), objects.at(state, 4), objects.at(state, 3).bits != 0, {}, is_masked};
}

/// "f4", or a class such as "ml_dtypes.bfloat16".
std::string_view code_of(heap const& objects, item type) { return objects.text(objects.argument(type, 0)); }
bool is_big_endian(heap const& objects, item type) {
  return objects.text(objects.at(objects.state_of(type), 1)) == ">";
}

/// Protocol 2 has no bytes, and writes them as a call that encodes text as Latin-1.
bool is_encoded(heap const& objects, item found) { return objects.function_of(found) == "_codecs.encode"; }

std::string_view text_of_bytes(heap const& objects, item found) {
  return objects.text(is_encoded(objects, found) ? objects.argument(found, 0) : found);
}

std::string bytes_of_item(heap const& objects, item found) {
  std::string_view text = text_of_bytes(objects, found);
  if (!is_encoded(objects, found)) return std::string{text};
  std::string bytes;
  while (!text.empty()) {
    char32_t const character = take_character(text).value_or(replacement_character);
    if (character > 0xFF) fail(errc::corrupt_file, "the bytes of a NumPy value are damaged");
    bytes += static_cast<char>(character);
  }
  return bytes;
}

shape permuted(shape const& numbers, shape const& axes) {
  shape result;
  for (std::uint64_t const axis : axes) {
    if (axes.size() != numbers.size() || axis >= numbers.size() || std::ranges::count(axes, axis) != 1) break;
    result.push_back(numbers[axis]);
  }
  if (result.size() != numbers.size())
    fail(errc::corrupt_file, "{} is no order of its {} axes", shape_text(axes), numbers.size());
  return result;
}

}  // namespace

dtype dtype_of_code(std::string_view code) {
  for (auto const& [known, type] : numpy_codes) {
    if (code == known) return type;
  }
  constexpr std::string_view extension = "ml_dtypes.";
  if (code.starts_with(extension)) {
    if (auto const type = dtype_of_global(formatted("torch.{}", code.substr(extension.size())));
        type && is_float(*type))
      return *type;
  }
  fail(errc::unsupported, "its NumPy dtype '{}' is unsupported", code);
}

shape packed_strides(shape const& dims, bool is_column_major) {
  shape strides(dims.size());
  std::uint64_t step = 1;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    std::size_t const axis = is_column_major ? i : dims.size() - 1 - i;
    strides[axis] = step;
    step *= dims[axis];
  }
  return strides;
}

bool is_numpy_array(heap const& objects, item found) {
  std::optional<pickled_array> const parts = parts_of_array(objects, found);
  if (!parts) return false;
  std::string_view const code = code_of(objects, parts->type);
  // A list stands for the bytes of records with objects in them, and of strings of any length.
  return parts->content.type != kind::list && (code.empty() || !contains(std::string_view{"OSU"}, code[0]));
}

item objects_of_numpy_array(heap const& objects, item found) {
  std::optional<pickled_array> const parts = parts_of_array(objects, found);
  return parts && parts->content.type == kind::list ? parts->content : item{};
}

value python_float(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

value numpy_scalar(heap const& objects, item found) {
  std::string_view const function = objects.function_of(found);
  if (!function.starts_with("numpy.") || !function.ends_with(".multiarray.scalar")) return {};
  std::string_view const code = code_of(objects, objects.argument(found, 0));
  constexpr std::size_t longest = 16;
  if (code.size() != 2 || text_of_bytes(objects, objects.argument(found, 1)).size() > longest) return {};
  std::string const bytes = bytes_of_item(objects, objects.argument(found, 1));
  if (code[1] != static_cast<char>('0' + bytes.size())) return {};
  if (code == "i8") return little_at<std::int64_t>(bytes, 0);
  if (code == "i4") return little_at<std::int32_t>(bytes, 0);
  if (code == "f8") return python_float(little_at<double>(bytes, 0));
  if (code == "f4") return python_float(static_cast<double>(little_at<float>(bytes, 0)));
  return {};
}

tensor numpy_reader::rebuild(item found) {
  pickled_array const parts = parts_of_array(objects_, found).value_or(pickled_array{});
  if (parts.is_masked) fail(errc::unsupported, "it is a masked NumPy array, which is unsupported");
  dtype const type = dtype_of_code(code_of(objects_, parts.type));
  std::uint32_t const width = traits_of(type).block_bytes;
  shape dims = objects_.counts(parts.dims, "dimension");
  buffer const& content = buffer_of(parts.content);
  if (std::uint64_t const bytes = byte_size(type, dims); bytes != content.bytes) {
    fail(errc::corrupt_file, "shape {} of {} needs {} bytes, but the NumPy array has {}", shape_text(dims),
         name_of(type), bytes, content.bytes);
  }
  shape strides = packed_strides(dims, parts.is_column_major);
  if (parts.axes.is_container()) {
    shape const axes = objects_.counts(parts.axes, "axis");
    dims = permuted(dims, axes);
    strides = permuted(strides, axes);
  }
  location data = strided(content.where, width, dims, strides);
  if (is_big_endian(objects_, parts.type)) data = byte_swapped(data, word_bytes(type));
  return {{{}, type, std::move(dims)}, std::move(data)};
}

numpy_reader::buffer const& numpy_reader::buffer_of(item content) {
  if (buffer const* const in_file = objects_.stored(content)) return *in_file;
  buffer& known = buffers_[{text_of_bytes(objects_, content).data(), is_encoded(objects_, content)}];
  if (!known.where.data) {
    std::string bytes = bytes_of_item(objects_, content);
    known.bytes = bytes.size();
    known.where = in_memory(std::move(bytes));
  }
  return known;
}

}  // namespace gpudiff::torch
