#include "formats/safetensors/plain_header.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "formats/limits.hpp"

namespace gpudiff {
namespace {

/// Each step consumes what it names, or returns false.
class plain_scanner {
 public:
  explicit plain_scanner(std::string_view text) : rest_{text} {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] bool literal(std::string_view expected) {
    if (rest_.size() < expected.size() || std::memcmp(rest_.data(), expected.data(), expected.size()) != 0)
      return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  /// An object of strings. A JSON parser reads what is in them.
  bool metadata() {
    if (!literal("{")) return false;
    if (literal("}")) return true;
    do {
      if (!any_string() || !literal(":") || !any_string()) return false;
    } while (literal(","));
    return literal("}");
  }

  bool entry(header_entry& found) {
    std::string_view type_name;
    if (!ascii_string(found.name) || found.name == "__metadata__" || !literal(R"(:{"dtype":)") ||
        !ascii_string(type_name))
      return false;
    if (type_name != name_of(last_type_)) {
      std::optional<dtype> const type = dtype_named(type_name);
      if (!type || *type > dtype::u64) return false;
      last_type_ = *type;
    }
    found.type = last_type_;
    return literal(R"(,"shape":[)") && sizes(found.dims) && literal(R"(],"data_offsets":[)") && count(found.begin) &&
           literal(",") && count(found.end) && literal("]}");
  }

 private:
  bool any_string() {
    if (!literal("\"")) return false;
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    rest_.remove_prefix(std::min(end, rest_.size()));
    return literal("\"");
  }

  bool ascii_string(std::string_view& found) {
    if (!literal("\"")) return false;
    found = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(found.size());
    return std::ranges::all_of(found, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; }) && literal("\"");
  }

  bool count(std::uint64_t& found) {
    found = 0;
    if (literal("0")) return true;  // JSON has no leading zeros, so a digit after it fails the next step.
    auto const [end, fault] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), found);
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    return fault == std::errc{};
  }

  bool sizes(shape& found) {
    found.clear();
    if (rest_.starts_with(']')) return true;
    do {
      if (found.size() == limits::dimensions || !count(found.emplace_back())) return false;
    } while (literal(","));
    return true;
  }

  std::string_view rest_;
  dtype last_type_ = dtype::f32;
};

}  // namespace

bool scan_plain_header(std::string_view text, std::function<void(std::string_view)> const& take_metadata,
                       std::function<void(header_entry const&)> const& take_entry) {
  plain_scanner scanner{text};
  if (!scanner.literal("{")) return false;
  if (scanner.literal(R"("__metadata__":)")) {
    std::string_view const from = scanner.rest();
    if (!scanner.metadata()) return false;
    take_metadata(from.substr(0, from.size() - scanner.rest().size()));
    if (!scanner.literal(",")) return false;
  }
  header_entry entry;
  do {
    if (!scanner.entry(entry)) return false;
    take_entry(entry);
  } while (scanner.literal(","));
  return scanner.literal("}") && scanner.rest().find_first_not_of(' ') == std::string_view::npos;
}

}  // namespace gpudiff
