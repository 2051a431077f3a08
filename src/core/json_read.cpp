#include "core/json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

using member_visitor = std::function<void(std::string, value)>;

void reject_duplicate_keys(object const& members) {
  std::vector<std::string_view> keys = vector_from<std::string_view>(members, &member::key);
  std::sort(keys.begin(), keys.end());
  if (auto const twice = std::adjacent_find(keys.begin(), keys.end()); twice != keys.end()) {
    fail(errc::corrupt_file, "duplicate key '{}'", *twice);
  }
}

/// Whether all of `text` is such a number.
template <typename Number>
bool read_number(std::string_view text, Number& number) {
  auto const [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return problem == std::errc{} && end == text.end();
}

// NOLINTBEGIN(readability-identifier-naming): the names are RapidJSON's.
/// A SAX handler, because RapidJSON's own tree accepts duplicate keys and overflows the stack on deep input.
class tree_builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, tree_builder> {
 public:
  explicit tree_builder(member_visitor const* visit) : visit_{visit} {}

  value take_root() { return std::move(root_); }

  bool Null() { return add({}); }
  bool Bool(bool flag) { return add(flag); }
  bool String(char const* text, rapidjson::SizeType size, bool /*copy*/) { return add(checked_text({text, size})); }
  bool StartObject() { return open(true); }
  bool StartArray() { return open(false); }

  /// RapidJSON's own conversion can be off in the last digit.
  bool RawNumber(char const* digits, rapidjson::SizeType size, bool /*copy*/) {
    std::string_view const text{digits, size};
    if (std::uint64_t count = 0; read_number(text, count)) return add(count);
    if (std::int64_t whole = 0; read_number(text, whole)) return add(whole);
    double real = 0;
    read_number(text, real);
    return add(std::isfinite(real) ? value{real} : value{text});
  }

  bool Key(char const* text, rapidjson::SizeType size, bool /*copy*/) {
    open_.back().key = checked_text({text, size});
    return true;
  }

  bool EndObject(rapidjson::SizeType /*size*/) {
    object members = std::move(open_.back().members);
    open_.pop_back();
    reject_duplicate_keys(members);
    return add(std::move(members));
  }

  bool EndArray(rapidjson::SizeType /*size*/) {
    array items = std::move(open_.back().items);
    open_.pop_back();
    return add(std::move(items));
  }

 private:
  struct container {
    bool is_object = false;
    std::string key;
    object members;
    array items;
  };

  static std::string_view checked_text(std::string_view text) {
    if (!is_utf8(text)) fail(errc::corrupt_file, "invalid JSON: a string is not UTF-8");
    return text;
  }

  bool open(bool is_object) {
    if (!is_object) require_object_at_root();
    if (open_.size() == max_json_depth) {
      fail(errc::unsupported, "JSON is nested deeper than the limit of {} levels", max_json_depth);
    }
    open_.emplace_back().is_object = is_object;
    return true;
  }

  void require_object_at_root() const {
    if (visit_ != nullptr && open_.empty()) fail(errc::corrupt_file, "not a JSON object");
  }

  bool add(value content) {
    if (content.if_object() == nullptr) require_object_at_root();
    if (open_.empty()) {
      root_ = std::move(content);
    } else if (!open_.back().is_object) {
      open_.back().items.push_back(std::move(content));
    } else if (visit_ != nullptr && open_.size() == 1) {
      (*visit_)(std::move(open_.back().key), std::move(content));
    } else {
      open_.back().members.add(std::move(open_.back().key), std::move(content));
    }
    return true;
  }

  member_visitor const* visit_;
  std::vector<container> open_;
  value root_;
};
// NOLINTEND(readability-identifier-naming)

template <unsigned Flags = rapidjson::kParseNoFlags>
value parse(std::string_view text, member_visitor const* visit = nullptr) {
  tree_builder builder{visit};
  rapidjson::MemoryStream stream{text.data(), text.size()};
  rapidjson::ParseResult const result =
      rapidjson::Reader{}.Parse<Flags | rapidjson::kParseNumbersAsStringsFlag>(stream, builder);
  if (!result.IsError()) return builder.take_root();
  std::string_view const before = text.substr(0, result.Offset());
  std::string_view const cause = rapidjson::GetParseError_En(result.Code());
  fail(errc::corrupt_file, "invalid JSON at line {}, column {}: {}{}", std::ranges::count(before, '\n') + 1,
       before.size() - before.rfind('\n'), lower_case(cause.substr(0, 1)), cause.substr(1, cause.size() - 2));
}

/// The position after the string that opens at `quote`.
std::size_t string_end(std::string_view text, std::size_t quote) {
  std::size_t i = quote + 1;
  while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
  return i + 1;
}

/// The position after the comment at `start`, or `start` if there is none.
std::size_t comment_end(std::string_view text, std::size_t start) {
  std::string_view const rest = text.substr(start);
  if (rest.starts_with("//") || rest.starts_with('#')) return std::min(text.find_first_of("\r\n", start), text.size());
  if (!rest.starts_with("/*")) return start;
  std::size_t const close = text.find("*/", start + 2);
  return close == std::string_view::npos ? start : close + 2;
}

}  // namespace

value parse_json(std::string_view text) { return parse(text); }

// Comments become spaces, so that lines and columns stay true. RapidJSON knows none that start with `#`.
value parse_relaxed_json(std::string text) {
  for (std::size_t i = 0; i < text.size();) {
    std::size_t const end = comment_end(text, i);
    if (end == i) i = text[i] == '"' ? string_end(text, i) : i + 1;
    for (; i < end; ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
  }
  return parse<rapidjson::kParseTrailingCommasFlag>(text);
}

value parse_python_json(std::string_view text) { return parse<rapidjson::kParseNanAndInfFlag>(text); }

void for_each_json_member(std::string_view text, member_visitor const& visit) { parse(text, &visit); }

}  // namespace gpudiff
