#include "core/json.hpp"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <optional>

namespace gpudiff {
namespace {

constexpr char const* json_spaces = " \t\r\n";

/// The positions after the member before it or the brace, after its key, and after its value.
struct member_ends {
  std::size_t previous, key, content;
};

// NOLINTBEGIN(readability-identifier-naming): the names are RapidJSON's.
class member_finder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, member_finder> {
 public:
  member_finder(rapidjson::MemoryStream const& stream, std::vector<std::string> const& wanted)
      : stream_{stream}, wanted_{wanted} {}

  std::optional<member_ends> found;

  bool StartObject() { return open(); }
  bool StartArray() { return open(); }
  bool EndObject(rapidjson::SizeType /*size*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*size*/) { return close(); }

  bool Key(char const* key, rapidjson::SizeType length, bool /*copy*/) {
    path_.back().assign(key, length);
    ends_.back().key = stream_.Tell();
    return true;
  }

  /// The end of any value.
  bool Default() {
    if (path_.empty()) return true;
    if (path_ == wanted_) found = {ends_.back().previous, ends_.back().key, stream_.Tell()};
    ends_.back().previous = stream_.Tell();
    return !found;
  }

 private:
  bool open() {
    path_.emplace_back();
    ends_.push_back({stream_.Tell(), 0, 0});
    return true;
  }

  bool close() {
    path_.pop_back();
    ends_.pop_back();
    return Default();
  }

  rapidjson::MemoryStream const& stream_;
  std::vector<std::string> const& wanted_;
  std::vector<std::string> path_;
  std::vector<member_ends> ends_;
};
// NOLINTEND(readability-identifier-naming)

std::optional<member_ends> find_member(std::string const& text, std::vector<std::string> const& path) {
  rapidjson::MemoryStream stream{text.data(), text.size()};
  member_finder finder{stream, path};
  rapidjson::Reader{}.Parse<rapidjson::kParseNanAndInfFlag>(stream, finder);
  return finder.found;
}

}  // namespace

void replace_member(std::string& text, std::vector<std::string> const& path, value const& content) {
  std::optional<member_ends> const ends = find_member(text, path);
  if (!ends) return;
  std::size_t const begin = text.find_first_not_of(json_spaces, text.find(':', ends->key) + 1);
  text.replace(begin, ends->content - begin, to_json(content));
}

void set_member(std::string& text, std::vector<std::string> const& path, value const& content) {
  if (find_member(text, path)) return replace_member(text, path, content);
  std::optional<member_ends> const parent = find_member(text, {path.begin(), path.end() - 1});
  if (!parent && path.size() > 1) return;
  std::size_t const brace = text.find_first_not_of(json_spaces, parent ? text.find(':', parent->key) + 1 : 0);
  if (brace == std::string::npos || text[brace] != '{') return;
  std::size_t const first = text.find_first_not_of(json_spaces, brace + 1);
  std::string const indent = text.substr(brace + 1, first - brace - 1);
  text.insert(brace + 1, indent + to_json(path.back()) + ": " + to_json(content) + (text[first] == '}' ? "" : ","));
}

void remove_member(std::string& text, std::vector<std::string> const& path) {
  std::optional<member_ends> const ends = find_member(text, path);
  if (!ends) return;
  std::size_t const next = text.find_first_not_of(json_spaces, ends->content);
  // The first of several members takes the comma after it along, and any other the one before.
  bool const leads = text[ends->previous - 1] == '{' && text[next] == ',';
  text.erase(ends->previous, (leads ? next + 1 : ends->content) - ends->previous);
}

}  // namespace gpudiff
