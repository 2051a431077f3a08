#include "core/json_read.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace gpudiff {
namespace {

using member_visitor = std::function<void(std::string, value)>;

void reject_duplicate_keys(object const& members) {
  std::vector<std::string_view> keys;
  keys.reserve(members.size());
  for (member const& entry : members) keys.emplace_back(entry.key);
  std::sort(keys.begin(), keys.end());
  if (auto const twice = std::adjacent_find(keys.begin(), keys.end()); twice != keys.end()) {
    fail(errc::corrupt_file, "duplicate key '{}'", *twice);
  }
}

/// A SAX handler, because nlohmann's own tree accepts duplicate keys and overflows the stack on deep input.
class tree_builder {
 public:
  explicit tree_builder(member_visitor const* visit) : visit_{visit} {}

  value take_root() { return std::move(root_); }

  bool null() { return add({}); }
  bool boolean(bool flag) { return add(flag); }
  bool number_integer(std::int64_t number) { return add(number); }
  bool number_unsigned(std::uint64_t number) { return add(number); }
  bool number_float(double number, std::string const& /*spelling*/) { return add(number); }
  bool string(std::string& text) { return add(text); }
  static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(true); }
  bool start_array(std::size_t /*size*/) { return open(false); }

  bool key(std::string& text) {
    open_.back().key = text;
    return true;
  }

  bool end_object() {
    object members = std::move(open_.back().members);
    open_.pop_back();
    reject_duplicate_keys(members);
    return add(std::move(members));
  }

  bool end_array() {
    array items = std::move(open_.back().items);
    open_.pop_back();
    return add(std::move(items));
  }

  static bool parse_error(std::size_t /*position*/, std::string const& /*token*/, std::exception const& cause) {
    std::string_view message = cause.what();
    if (std::size_t const tag_end = message.find("] "); tag_end != std::string_view::npos) {
      message.remove_prefix(tag_end + 2);
    }
    constexpr std::size_t longest = 240;  // The message quotes the token, which can be the whole file.
    fail(errc::corrupt_file, "invalid JSON: {}", message.substr(0, longest));
  }

 private:
  struct container {
    bool is_object = false;
    std::string key;
    object members;
    array items;
  };

  bool open(bool is_object) {
    if (!is_object) require_object_at_root();
    if (open_.size() == max_json_depth) {
      fail(errc::unsupported, "JSON is nested deeper than the limit of {} levels", max_json_depth);
    }
    constexpr std::size_t usual_size = 4;
    container& opened = open_.emplace_back();
    opened.is_object = is_object;
    is_object ? opened.members.reserve(usual_size) : opened.items.reserve(usual_size);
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

value parse(std::string_view text, member_visitor const* visit) {
  tree_builder builder{visit};
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return builder.take_root();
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

/// Overwrites with spaces, so that the parser's lines and columns stay true.
void blank_comments_and_trailing_commas(std::string& text) {
  std::size_t last_token = std::string::npos;
  for (std::size_t i = 0; i < text.size();) {
    if (std::size_t const end = comment_end(text, i); end != i) {
      for (; i < end; ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
      continue;
    }
    char const c = text[i];
    if ((c == '}' || c == ']') && last_token != std::string::npos && text[last_token] == ',') text[last_token] = ' ';
    if (c != ' ' && c != '\t' && c != '\r' && c != '\n') last_token = i;
    i = c == '"' ? string_end(text, i) : i + 1;
  }
}

}  // namespace

value parse_json(std::string_view text) { return parse(text, nullptr); }

value parse_relaxed_json(std::string text) {
  blank_comments_and_trailing_commas(text);
  return parse(text, nullptr);
}

value parse_python_json(std::string_view text) {
  std::string strict;
  while (!text.empty()) {
    std::size_t length = text[0] == '"' ? std::min(string_end(text, 0), text.size()) : 1;
    std::string_view quote;
    for (std::string_view const word : {"NaN", "Infinity", "-Infinity"}) {
      if (!text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    strict.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(length);
  }
  return parse(strict, nullptr);
}

void for_each_json_member(std::string_view text, member_visitor const& visit) { parse(text, &visit); }

}  // namespace gpudiff
