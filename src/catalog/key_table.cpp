#include "catalog/key_table.hpp"

#include <algorithm>
#include <charconv>
#include <span>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

std::int64_t integer_in(std::string_view text) {
  text = trimmed(text);
  std::int64_t number = 0;
  auto const parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size() || number < -1 || number >> 31 > 0) {
    fail(errc::usage, "'{}' is not a size", text);
  }
  return number;
}

/// "[8*320,320]".
std::vector<std::int64_t> sizes_in(std::string_view list) {
  std::vector<std::int64_t> sizes;
  std::string_view const inside = trimmed(list.substr(1, list.size() - 2));
  if (inside.empty()) return sizes;
  for (std::string const& product : split(inside, ',')) {
    std::int64_t size = 1;
    for (std::string const& factor : split(product, '*')) size = size % (1LL << 31) * integer_in(factor);
    sizes.push_back(size);
  }
  return sizes;
}

/// As a shell expands `{a,b}` and `{0..3}`.
void expand_braces(std::string const& pattern, std::vector<std::string>& out) {
  std::size_t const open = pattern.find('{');
  if (open == std::string::npos) return out.push_back(pattern);
  std::size_t const close = pattern.find('}', open);
  std::string const inside = pattern.substr(open + 1, close - open - 1);
  std::vector<std::string> choices = split(inside, ',');
  if (std::size_t const dots = inside.find(".."); dots != std::string::npos) {
    choices.clear();
    for (std::int64_t i = integer_in(inside.substr(0, dots)); i <= integer_in(inside.substr(dots + 2)); ++i)
      choices.push_back(std::to_string(i));
  }
  for (std::string const& choice : choices)
    expand_braces(pattern.substr(0, open).append(choice).append(pattern, close + 1), out);
}

std::string substituted(std::string const& word, std::vector<std::string> const& parameters,
                        std::span<std::string const> arguments) {
  std::size_t const dollar = word.find('$');
  if (dollar == std::string::npos) return word;
  std::size_t const end = std::min(word.find_first_not_of("abcdefghijklmnopqrstuvwxyz", dollar + 1), word.size());
  auto const found = std::find(parameters.begin(), parameters.end(), word.substr(dollar + 1, end - dollar - 1));
  if (found == parameters.end()) fail(errc::usage, "'{}' names an unknown parameter", word);
  return word.substr(0, dollar) + arguments[static_cast<std::size_t>(found - parameters.begin())] +
         substituted(word.substr(end), parameters, arguments);
}

}  // namespace

bool table_key::fits(shape const& actual) const {
  return std::equal(
      dims.begin(), dims.end(), actual.begin(), actual.end(),
      [](std::int64_t wanted, std::uint64_t size) { return wanted < 0 || static_cast<std::uint64_t>(wanted) == size; });
}

key_table parse_key_table(std::string_view text) {
  key_table table;
  std::size_t number = 0;
  for (std::string const& raw : split(text, '\n')) {
    std::string_view const line = trimmed(raw);
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    with_context(formatted("line {}", number), [&] {
      std::size_t const open = line.rfind('[');
      std::string_view name = trimmed(line.substr(0, open));
      if (name.ends_with(',')) name.remove_suffix(1);
      if (open == std::string_view::npos || !line.ends_with(']') || name.empty())
        fail(errc::usage, "expected `name [d0,d1]`");
      table.push_back({std::string{name}, sizes_in(line.substr(open))});
    });
  }
  if (table.empty()) fail(errc::usage, "the table has no keys");
  return table;
}

key_blocks::key_blocks(std::string_view text) {
  block* open = nullptr;
  for (std::string const& raw : split(text, '\n')) {
    std::vector<std::string> const words = split(trimmed(raw), ' ');
    if (words[0].empty() || words[0].starts_with('#')) continue;
    if (words.size() < 2 || (words[0] != "block" && open == nullptr)) fail(errc::usage, "malformed line '{}'", raw);
    if (words[0] == "block") {
      open = &(blocks_[words[1]] = {{words.begin() + 2, words.end()}, {}});
    } else {
      open->lines.push_back(words);
    }
  }
}

key_table const& key_blocks::expand(std::vector<std::string> const& call) {
  if (auto const known = expanded_.find(call); known != expanded_.end()) return known->second;
  auto const found = blocks_.find(call[0]);
  if (found == blocks_.end() || found->second.parameters.size() != call.size() - 1)
    fail(errc::usage, "there is no table '{}'", join(call, " "));
  key_table table;
  for (std::vector<std::string> words : found->second.lines) {
    for (std::string& word : words) word = substituted(word, found->second.parameters, std::span{call}.subspan(1));
    std::vector<std::string> names;
    expand_braces(words[0] == "-" ? "" : words[0], names);
    key_table const single{{"", words[1].starts_with('[') ? sizes_in(words[1]) : std::vector<std::int64_t>{}}};
    key_table const& inner = words[1].starts_with('[') ? single : expand({words.begin() + 1, words.end()});
    for (std::string const& name : names) {
      for (table_key const& key : inner) table.push_back({name + key.name, key.dims});
    }
  }
  return expanded_[call] = std::move(table);
}

}  // namespace gpudiff
