// msgpack's own readers want an array's bytes in memory, so this walks the format itself.
#include "formats/flax/read.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "formats/byte_cursor.hpp"
#include "formats/limits.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff::flax {
namespace {

enum class item_kind { count, other, text, bytes, extension, list, map };

struct item_head {
  item_kind kind;
  /// The number, or how many bytes or items follow.
  std::uint64_t size;
};

constexpr std::uint8_t array_extension = 1;
constexpr std::uint8_t scalar_extension = 3;
/// Flax cuts an array of over 1 GiB into a map with this key, a `shape` and `chunks`.
constexpr std::string_view chunked_key = "__msgpack_chunked_array__";

class tree_reader {
 public:
  tree_reader(location const& file, std::uint64_t size) : input_{file, size, "the msgpack data"} {}

  checkpoint read() {
    index_.format = file_format::flax;
    read_item("", 0);
    if (index_.tensors.empty())
      fail(errc::unsupported, "this is msgpack data without Flax's arrays, and no checkpoint");
    sort_tensors(index_);
    return std::move(index_);
  }

 private:
  std::uint64_t take_size(unsigned log_bytes) {
    std::uint64_t size = 0;
    for (char const byte : input_.take(1U << log_bytes)) size = size << 8U | static_cast<std::uint8_t>(byte);
    return size;
  }

  item_head take_head() {
    using enum item_kind;
    unsigned const first = input_.take_number<std::uint8_t>();
    if (first < 0x80) return {count, first};
    if (first < 0xC0) return {first < 0x90 ? map : first < 0xA0 ? list : text, first & (first < 0xA0 ? 0xFU : 0x1FU)};
    if (first == 0xC1) fail(errc::corrupt_file, "the msgpack data is damaged at offset {}", input_.position() - 1);
    if (first < 0xC4 || first >= 0xE0) return {other, 0};
    if (first < 0xC7) return {bytes, take_size(first - 0xC4)};
    if (first < 0xCA) return {extension, take_size(first - 0xC7)};
    if (first < 0xCC) return {other, take_size(first - 0xC8)};
    if (first < 0xD4) return {first < 0xD0 ? count : other, take_size(first % 4)};
    if (first < 0xD9) return {extension, std::uint64_t{1} << (first - 0xD4)};
    if (first < 0xDC) return {text, take_size(first - 0xD9)};
    return {first < 0xDE ? list : map, take_size(1 + first % 2)};
  }

  std::uint64_t take(item_kind wanted) {
    item_head const head = take_head();
    if (head.kind != wanted) fail(errc::corrupt_file, "an array is damaged at offset {}", input_.position());
    return head.size;
  }

  std::string take_key() {
    item_head const head = take_head();
    if (head.kind == item_kind::count) return std::to_string(head.size);
    if (head.kind != item_kind::text) fail(errc::corrupt_file, "a key at offset {} is no text", input_.position());
    return std::string{input_.take(head.size)};
  }

  shape take_dims(std::uint64_t rank, bool has_keys) {
    if (rank > limits::dimensions) fail(errc::unsupported, "it is past the limit of {} dimensions", limits::dimensions);
    shape dims(rank);
    for (std::uint64_t& size : dims) {
      if (has_keys) take_key();
      size = take(item_kind::count);
    }
    return dims;
  }

  void read_array(std::string const& name) {
    if (take(item_kind::list) != 3) fail(errc::corrupt_file, "it is not a shape, a dtype and data");
    shape dims = take_dims(take(item_kind::list), false);
    std::string const type_name = take_key();
    std::optional<dtype> const type = torch::dtype_of_global("torch." + type_name);
    if (!type || is_blocked(*type)) fail(errc::unsupported, "its dtype '{}' is unsupported", type_name);
    std::uint64_t const bytes = take(item_kind::bytes);
    if (bytes != byte_size(*type, dims)) fail(errc::corrupt_file, "{} bytes do not fill {}", bytes, shape_text(dims));
    require_room_for_tensor(index_.tensors.size());
    // Apart, since GCC 12 destroys a nested initializer twice if a later one throws.
    location const data = input_.skip(bytes);
    index_.tensors.push_back({{name, *type, std::move(dims)}, data});
  }

  void join_chunks(std::string const& name, shape const& dims, std::size_t first) {
    if (first == index_.tensors.size()) fail(errc::corrupt_file, "tensor '{}': it has no chunks", name);
    dtype const type = index_.tensors[first].type;
    std::vector<tensor_box> chunks;
    std::uint64_t bytes = 0;
    for (tensor const& chunk : std::span{index_.tensors}.subspan(first)) {
      chunks.push_back({{bytes}, {chunk.bytes()}, chunk.where});
      bytes += chunk.bytes();
    }
    if (bytes == 0 || bytes != byte_size(type, dims))
      fail(errc::corrupt_file, "tensor '{}': its chunks do not fill {}", name, shape_text(dims));
    location const data = assembled({bytes}, 1, std::move(chunks));
    index_.tensors.resize(first);
    index_.tensors.push_back({{name, type, dims}, data});
  }

  void read_children(std::string const& name, item_head const& head, std::size_t depth) {
    if (depth == limits::nesting)
      fail(errc::unsupported, "it is nested deeper than the limit of {} levels", limits::nesting);
    std::size_t const first = index_.tensors.size();
    std::optional<shape> chunked;
    for (std::uint64_t i = 0; i < head.size; ++i) {
      std::string const key = head.kind == item_kind::map ? take_key() : std::to_string(i);
      if (key == chunked_key) chunked.emplace();
      if (chunked && key == "shape") {
        item_head const sizes = take_head();
        chunked = take_dims(sizes.size, sizes.kind == item_kind::map);
      } else {
        read_item(name.empty() ? key : formatted("{}.{}", name, key), depth + 1);
      }
    }
    if (chunked) join_chunks(name, *chunked, first);
  }

  void read_item(std::string const& name, std::size_t depth) {
    name_bytes_ += name.size();
    if (name_bytes_ > limits::name_bytes)
      fail(errc::unsupported, "its names take more than the limit of {}", human_bytes(limits::name_bytes));
    item_head const head = take_head();
    if (head.kind == item_kind::map || head.kind == item_kind::list) return read_children(name, head, depth);
    if (head.kind == item_kind::count && depth == 1) index_.metadata.set(name, head.size);
    if (head.kind == item_kind::count || head.kind == item_kind::other) return;
    auto const type = head.kind == item_kind::extension ? input_.take_number<std::uint8_t>() : std::uint8_t{0};
    std::uint64_t const end = input_.position() + head.size;
    if (type == array_extension || type == scalar_extension)
      with_context(formatted("tensor '{}'", name), [&] { read_array(name); });
    if (input_.position() > end) fail(errc::corrupt_file, "tensor '{}': it is longer than it says", name);
    input_.skip(end - input_.position());
  }

  byte_cursor input_;
  checkpoint index_;
  std::uint64_t name_bytes_ = 0;
};

}  // namespace

checkpoint read(location const& file, std::uint64_t size) { return tree_reader{file, size}.read(); }

}  // namespace gpudiff::flax
