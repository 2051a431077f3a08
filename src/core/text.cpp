#include "core/text.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "core/format.hpp"

namespace gpudiff {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Consumes the digits at `position` and returns them without leading zeros.
inline std::string_view take_number(std::string_view text, std::size_t& position) {
  while (position < text.size() && text[position] == '0') ++position;
  std::size_t const start = position;
  while (position < text.size() && is_digit(text[position])) ++position;
  return {text.data() + start, position - start};
}

/// Insertions, deletions, substitutions and swaps of neighbours count one each.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      std::size_t const substitution = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower{text};
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  std::size_t const first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

std::string canonical_key(std::string_view key) {
  key = trimmed(key);
  while (key.starts_with('-')) key.remove_prefix(1);
  return replace_all(lower_case(key), "-", "_");
}

bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

std::string replace_numbers(std::string_view text, std::string_view to) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_digit(text[i])) {
      result += text[i];
    } else if (i == 0 || !is_digit(text[i - 1])) {
      result += to;
    }
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t found = text.find(separator); found != std::string_view::npos; found = text.find(separator)) {
    parts.emplace_back(text.substr(0, found));
    text.remove_prefix(found + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string join(std::vector<std::string> const& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string join_some(std::vector<std::string> const& parts, std::size_t most) {
  if (parts.size() <= most) return join(parts, ", ");
  std::vector<std::string> const first(parts.begin(), parts.begin() + static_cast<std::ptrdiff_t>(most));
  return formatted("{} and {} more", join(first, ", "), with_commas(parts.size() - most));
}

bool natural_less(std::string_view a, std::string_view b) {
  // Names share long prefixes: skip to the start of the first number or character that differs.
  std::size_t i = 0;
  std::size_t const common = std::min(a.size(), b.size());
  for (std::array<std::uint64_t, 2> words{}; i + 8 <= common; i += 8) {
    std::memcpy(words.data(), &a[i], 8);
    std::memcpy(&words[1], &b[i], 8);
    if (words[0] == words[1]) continue;
    i += static_cast<std::size_t>(std::countr_zero(words[0] ^ words[1])) / 8;
    break;
  }
  while (i < common && a[i] == b[i]) ++i;
  while (i > 0 && is_digit(a[i - 1])) --i;
  std::size_t j = i;
  while (i < a.size() && j < b.size()) {
    if (is_digit(a[i]) && is_digit(b[j])) {
      std::string_view const left = take_number(a, i);
      std::string_view const right = take_number(b, j);
      if (left.size() != right.size()) return left.size() < right.size();
      auto const [x, y] = std::mismatch(left.begin(), left.end(), right.begin());
      if (x != left.end()) return *x < *y;
    } else if (a[i] != b[j]) {
      return static_cast<unsigned char>(a[i]) < static_cast<unsigned char>(b[j]);
    } else {
      ++i;
      ++j;
    }
  }
  if (i == a.size() && j == b.size()) return a < b;  // They differ in leading zeros at most.
  return i == a.size();
}

void sort_naturally(std::vector<std::string>& names) { std::ranges::sort(names, natural_less); }

bool glob_matches(std::string const& pattern, std::string const& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

bool any_glob_matches(std::vector<std::string> const& patterns, std::string const& name) {
  return std::ranges::any_of(patterns, [&](std::string const& pattern) { return glob_matches(pattern, name); });
}

std::string suggestion(std::string_view word, std::vector<std::string> const& candidates) {
  constexpr std::size_t longest_compared = 200;
  auto const bare = [](std::string_view text) {
    return lower_case(text.substr(std::min(text.find_first_not_of('-'), text.size()), longest_compared));
  };
  std::string const wanted = bare(word);
  std::string const* best = nullptr;
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  for (std::string const& candidate : candidates) {
    std::string const other = bare(candidate);
    std::size_t const edits = edit_distance(wanted, other);
    bool const is_close =
        3 * edits <= std::max(wanted.size(), other.size()) || (wanted.size() >= 3 && other.starts_with(wanted));
    if (is_close && edits < fewest) {
      fewest = edits;
      best = &candidate;
    }
  }
  return best != nullptr ? formatted("; did you mean '{}'?", *best) : "";
}

}  // namespace gpudiff
