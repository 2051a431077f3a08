#include "formats/gguf/metadata.hpp"

#include <set>

#include "core/error.hpp"
#include "formats/limits.hpp"

namespace gpudiff::gguf {
namespace {

constexpr std::uint64_t longest_shown_whole = 16;

enum class value_type : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

class metadata_reader {
 public:
  metadata_reader(byte_cursor& input, bool big_endian) : input_{input}, big_endian_{big_endian} {}

  std::string_view read_string() { return input_.take(number<std::uint64_t>()); }
  value read_typed_value() { return read_items(number<value_type>(), 1, 0).item(0); }

 private:
  template <typename Number>
  Number number() {
    return input_.take_number<Number>(big_endian_);
  }

  lazy_array read_items(value_type type, std::uint64_t count, std::size_t depth) {
    switch (type) {
      case value_type::u8: return read_numbers<std::uint8_t>(count);
      case value_type::i8: return read_numbers<std::int8_t>(count);
      case value_type::u16: return read_numbers<std::uint16_t>(count);
      case value_type::i16: return read_numbers<std::int16_t>(count);
      case value_type::u32: return read_numbers<std::uint32_t>(count);
      case value_type::i32: return read_numbers<std::int32_t>(count);
      case value_type::u64: return read_numbers<std::uint64_t>(count);
      case value_type::i64: return read_numbers<std::int64_t>(count);
      case value_type::f32: return read_numbers<float, double>(count);
      case value_type::f64: return read_numbers<double>(count);
      case value_type::boolean: return read_numbers<std::uint8_t, bool>(count);
      case value_type::string: return read_strings(count);
      case value_type::array: return read_arrays(count, depth + 1);
    }
    if (count == 0) return {};
    fail(errc::corrupt_file, "unknown metadata type {}", static_cast<std::uint32_t>(type));
  }

  template <typename Stored, typename Meant = Stored>
  lazy_array read_numbers(std::uint64_t count) {
    auto const numbers = std::make_shared<std::vector<Stored>>();
    std::generate_n(std::back_inserter(*numbers), count, [this] { return number<Stored>(); });
    return {count, [numbers](std::size_t i) { return value{static_cast<Meant>((*numbers)[i])}; }};
  }

  lazy_array read_strings(std::uint64_t count) {
    static_assert(limits::header_bytes <= UINT32_MAX);
    struct joined_strings {
      std::string text;
      std::vector<std::uint32_t> starts{0};
    };
    auto const all = std::make_shared<joined_strings>();
    for (std::uint64_t i = 0; i < count; ++i) {
      all->text += read_string();
      all->starts.push_back(static_cast<std::uint32_t>(all->text.size()));
    }
    return {count, [all](std::size_t i) {
              return value{all->text.substr(all->starts[i], all->starts[i + 1] - all->starts[i])};
            }};
  }

  lazy_array read_arrays(std::uint64_t count, std::size_t depth) {
    auto const arrays = std::make_shared<array>();
    std::generate_n(std::back_inserter(*arrays), count, [&] { return read_array(depth); });
    return {count, [arrays](std::size_t i) { return (*arrays)[i]; }};
  }

  value read_array(std::size_t depth) {
    // Below the nesting of JSON, so that a report with this array in it can be read back.
    if (depth > limits::nesting / 2)
      fail(errc::unsupported, "arrays are nested deeper than the limit of {} levels", limits::nesting / 2);
    auto const type = number<value_type>();
    lazy_array items = read_items(type, read_count(input_, big_endian_, "items", 1), depth);
    if (items.size > longest_shown_whole) return items;
    array few(items.size);
    for (std::size_t i = 0; i < few.size(); ++i) few[i] = items.item(i);
    return few;
  }

  byte_cursor& input_;
  bool big_endian_;
};

}  // namespace

object read_metadata(byte_cursor& input, std::uint64_t keys, bool big_endian) {
  metadata_reader values{input, big_endian};
  object metadata;
  std::set<std::string> seen;
  for (std::uint64_t i = 0; i < keys; ++i) {
    std::string const key{values.read_string()};
    if (!seen.insert(key).second) fail(errc::corrupt_file, "duplicate metadata key '{}'", key);
    metadata.add(key, with_context("metadata '" + key + "'", [&] { return values.read_typed_value(); }));
  }
  return metadata;
}

std::uint64_t read_count(byte_cursor& input, bool big_endian, char const* what, std::uint64_t least_bytes_each) {
  auto const count = input.take_number<std::uint64_t>(big_endian);
  if (count > input.remaining() / least_bytes_each) {
    fail(errc::corrupt_file, "truncated or damaged: it claims {} {}, but only {} follow", count, what,
         counted(input.remaining(), "byte"));
  }
  return count;
}

value shortened(value const& content) {
  constexpr std::size_t shown_of_longer = 8;
  if (object const* const members = content.if_object()) {
    object brief;
    for (member const& entry : *members) brief.add(entry.key, shortened(entry.content));
    return brief;
  }
  lazy_array const* const lazy = content.if_lazy();
  if (lazy == nullptr && content.if_array() == nullptr) return content;
  array brief(lazy != nullptr ? std::min(lazy->size, shown_of_longer) : content.items().size());
  for (std::size_t i = 0; i < brief.size(); ++i)
    brief[i] = shortened(lazy != nullptr ? lazy->item(i) : content.items()[i]);
  if (lazy != nullptr) brief.emplace_back(formatted("... {} more", lazy->size - brief.size()));
  return brief;
}

}  // namespace gpudiff::gguf
