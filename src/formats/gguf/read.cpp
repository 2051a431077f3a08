#include "formats/gguf/read.hpp"

#include <array>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/byte_cursor.hpp"
#include "formats/gguf/metadata.hpp"
#include "formats/limits.hpp"

namespace gpudiff::gguf {
namespace {

using std::uint32_t;
using std::uint64_t;

/// By ggml's type id. The gaps are retired types.
constexpr auto type_names = std::to_array<std::string_view>(
    {"F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
     "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
     "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
     "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0",  "Q2_0"});

class header_reader {
 public:
  header_reader(location const& file, uint64_t size)
      : file_{file}, size_{size}, input_{file, size, "the GGUF header"} {}

  checkpoint read() {
    read_version();
    uint64_t const tensors = read_count(input_, big_endian_, "tensors", 24);
    uint64_t const keys = read_count(input_, big_endian_, "metadata keys", 13);
    if (tensors != 0) require_room_for_tensor(tensors - 1);
    checkpoint index;
    index.format = file_format::gguf;
    index.metadata = read_metadata(input_, keys, big_endian_);
    for (uint64_t i = 0; i < tensors; ++i) {
      tensor& entry = index.tensors.emplace_back();
      entry.name = read_string();
      with_context("tensor '" + entry.name + "'", [&] { read_tensor(entry); });
    }
    place_tensors(index);
    sort_tensors(index);
    return index;
  }

 private:
  template <typename Number>
  Number number() {
    return input_.take_number<Number>(big_endian_);
  }

  std::string_view read_string() { return input_.take(number<uint64_t>()); }

  void read_version() {
    input_.take(4);
    auto version = number<uint32_t>();
    big_endian_ = (version & 0xFFFF) == 0;
    if (big_endian_) version = __builtin_bswap32(version);
    if (version != 2 && version != 3)
      fail(errc::unsupported, "GGUF version {} is unsupported; versions 2 and 3 can be read", version);
  }

  void read_tensor(tensor& entry) {
    auto const rank = number<uint32_t>();
    if (rank > limits::dimensions)
      fail(errc::unsupported, "its {} dimensions are past the limit of {}", rank, limits::dimensions);
    entry.dims.resize(rank);
    for (auto size = entry.dims.rbegin(); size != entry.dims.rend(); ++size) *size = number<uint64_t>();
    auto const id = number<uint32_t>();
    std::optional<dtype> const type = id < type_names.size() ? dtype_named(type_names.at(id)) : std::nullopt;
    if (!type) fail(errc::unsupported, "{} ggml type {}", id < type_names.size() ? "retired" : "unknown", id);
    entry.type = *type;
    if ((rank == 0 ? 1 : entry.dims.back()) % traits_of(*type).block_values != 0) {
      fail(errc::corrupt_file, "a row of shape {} is not a whole number of {} blocks", shape_text(entry.dims),
           name_of(*type));
    }
    byte_size(*type, entry.dims);
    entry.where = {file_.data, number<uint64_t>()};
  }

  void place_tensors(checkpoint& index) const {
    value const& stated = index.metadata["general.alignment"];
    uint64_t const alignment = stated.is_null() ? 32 : stated.if_count().value_or(0);
    if (alignment == 0 || (alignment % 8 != 0 && (alignment & (alignment - 1)) != 0) || alignment >> 32 != 0) {
      fail(errc::corrupt_file, "its alignment of {} is neither a multiple of 8 nor a power of two", to_json(stated));
    }
    uint64_t const data_start = file_.offset + round_up(input_.position(), alignment);
    for (tensor& entry : index.tensors) {
      with_context("tensor '" + entry.name + "'", [&] {
        if (entry.where.offset % alignment != 0)
          fail(errc::corrupt_file, "its offset {} is not a multiple of the alignment {}", entry.where.offset,
               alignment);
        entry.where.offset = checked_add(data_start, entry.where.offset);
      });
    }
    require_no_overlap(index.tensors);
    require_tensors_within(index.tensors, size_);
    if (big_endian_) undo_big_endian(index, file_.data->origin());
  }

  location const& file_;
  uint64_t size_;
  byte_cursor input_;
  bool big_endian_ = false;
};

}  // namespace

checkpoint read(location const& file, uint64_t size) { return header_reader{file, size}.read(); }

checkpoint join_parts(checkpoint given, std::string const& name,
                      std::function<checkpoint(std::string const&)> const& open_part) {
  uint64_t const count = given.metadata["split.count"].if_count().value_or(1);
  if (count <= 1) return given;
  std::size_t const marker = name.rfind(formatted("-of-{:05}", count));
  if (marker == std::string::npos || marker < 5) {
    fail(errc::corrupt_file,
         "it is one of {} parts, and the others cannot be found: its name should end in -00001-of-{:05}.gguf", count,
         count);
  }
  checkpoint whole;
  whole.format = given.format;
  for (uint64_t number = 0; number < count; ++number) {
    std::string const part_name = formatted("{}{:05}{}", name.substr(0, marker - 5), number + 1, name.substr(marker));
    checkpoint const part = part_name == name ? given : open_part(part_name);
    if (part.metadata["split.no"].if_count() != number || part.metadata["split.count"].if_count() != count) {
      fail(errc::corrupt_file, "{} is not part {} of {}, as its name says", part_name, number + 1, count);
    }
    if (number == 0) whole.metadata = part.metadata;
    absorb_provenance(whole, part);
    whole.tensors.insert(whole.tensors.end(), part.tensors.begin(), part.tensors.end());
  }
  if (auto const expected = whole.metadata["split.tensors.count"].if_count();
      expected && *expected != whole.tensors.size()) {
    fail(errc::corrupt_file, "its parts hold {} tensors, but should hold {}", whole.tensors.size(), *expected);
  }
  sort_tensors(whole);
  return whole;
}

}  // namespace gpudiff::gguf
