#include "formats/numpy/read.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/byte_cursor.hpp"
#include "formats/limits.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/torch/numpy.hpp"
#include "formats/unread.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff::numpy {
namespace {

/// What follows a key in the header, which is a Python dict on one line.
std::string_view after_key(std::string_view header, std::string_view key) {
  std::size_t const colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail(errc::corrupt_file, "its NumPy header has no '{}'", key);
  return trimmed(header.substr(colon + 1));
}

shape shape_in(std::string_view text) {
  constexpr std::size_t most_digits = 18;
  if (!text.starts_with('(') || !contains(text, ')')) fail(errc::corrupt_file, "its NumPy header has no shape");
  shape dims;
  for (std::string const& part : split(replace_all(text.substr(1, text.find(')') - 1), "L", ""), ',')) {
    std::string const digits{trimmed(part)};
    if (digits.empty()) continue;
    if (!is_number(digits) || digits.size() > most_digits || dims.size() == limits::dimensions)
      fail(errc::corrupt_file, "its NumPy header has a damaged shape");
    dims.push_back(std::stoull(digits));
  }
  return dims;
}

}  // namespace

void add_array(checkpoint& index, std::string const& name, location const& file, std::uint64_t size,
               std::shared_ptr<spill_file> const& spill) {
  byte_cursor input{file, size, "the NumPy header"};
  if (input.take(6) != "\x93NUMPY") fail(errc::corrupt_file, "it is no NumPy array");
  bool const is_version_1 = input.take(2)[0] == 1;
  std::string const header{
      input.take(is_version_1 ? input.take_number<std::uint16_t>() : input.take_number<std::uint32_t>())};
  std::string_view code = after_key(header, "descr");
  bool const is_plain =
      code.size() > 2 && contains(std::string_view{"<>|="}, code[1]) && contains(std::string_view{"fiubc"}, code[2]);
  if (!is_plain) {
    bool const is_text = code.size() > 2 && (code[2] == 'U' || code[2] == 'S');
    return report_unread(index, file.data->origin(), {{name, !is_text}},
                         "it is an array of objects, records, dates or raw bytes");
  }
  bool const is_big_endian = code[1] == '>';
  code = code.substr(2, code.find(code[0], 1) - 2);
  dtype const type = torch::dtype_of_code(code);
  shape const dims = shape_in(after_key(header, "shape"));
  tensor entry{{name, type, dims}, file.after(input.position())};
  std::uint64_t const bytes = byte_size(entry.type, entry.dims);
  if (bytes > input.remaining()) fail_truncated(size, checked_add(input.position(), bytes), {"'" + name + "'"});
  if (after_key(header, "fortran_order").starts_with("True") && bytes != 0) {
    if (entry.where.data->pattern() == access::sequential)
      entry.where = spilled(file, size, spill).after(input.position());
    entry.where =
        strided(entry.where, traits_of(entry.type).block_bytes, entry.dims, torch::packed_strides(entry.dims, true));
  }
  if (is_big_endian) entry.where = byte_swapped(entry.where, torch::word_bytes(entry.type));
  require_room_for_tensor(index.tensors.size());
  index.tensors.push_back(std::move(entry));
}

}  // namespace gpudiff::numpy
