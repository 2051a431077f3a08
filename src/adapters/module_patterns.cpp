#include "adapters/module_patterns.hpp"

#include <cctype>

#include "core/ranges.hpp"

namespace gpudiff::adapters {
namespace {

/// std::regex recurses for each character, of a pattern and of a name.
constexpr std::size_t longest_pattern = 1000;
/// libstdc++'s own flag: a pattern such as (.*)* would otherwise take for ever.
constexpr auto without_backtracking = std::regex::ECMAScript | std::regex_constants::__polynomial;

}  // namespace

bool module_patterns::add_name(std::string_view pattern) {
  name_form form{start::dot, {}};
  if (pattern.starts_with('^')) {
    form.after = start::nothing;
    pattern.remove_prefix(1);
  }
  if (pattern.starts_with(".*")) {
    form.after = start::anything;
    pattern.remove_prefix(2);
  }
  if (pattern.ends_with('$')) pattern.remove_suffix(1);
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    bool const is_escaped = pattern[i] == '\\' && i + 1 < pattern.size() && contains(".-", pattern[i + 1]);
    char const next = pattern[is_escaped ? ++i : i];
    if (std::isalnum(static_cast<unsigned char>(next)) == 0 && !contains("._-", next)) return false;
    name += next;
    form.is_wildcard.push_back(next == '.' && !is_escaped);
  }
  names_[form].try_emplace(name, numbers_.size());
  return true;
}

bool module_patterns::add(std::string const& pattern, double number) {
  if (pattern.size() > longest_pattern) return false;
  try {
    if (!add_name(pattern))
      expressions_.emplace_back(numbers_.size(), std::regex{R"((.*\.)?()" + pattern + ")", without_backtracking});
  } catch (std::regex_error const&) {
    return false;
  }
  numbers_.push_back(number);
  return true;
}

std::optional<double> module_patterns::number_of(std::string const& module) const {
  std::size_t first = numbers_.size();
  for (auto const& [form, names] : names_) {
    if (form.is_wildcard.size() > module.size()) continue;
    std::size_t const at = module.size() - form.is_wildcard.size();
    if (at != 0 && (form.after == start::nothing || (form.after == start::dot && module[at - 1] != '.'))) continue;
    std::string ending = module.substr(at);
    for (std::size_t i = 0; i < ending.size(); ++i) {
      if (form.is_wildcard[i]) ending[i] = '.';
    }
    if (auto const found = names.find(ending); found != names.end()) first = std::min(first, found->second);
  }
  for (auto const& [place, expression] : expressions_) {
    if (place > first) break;
    if (module.size() <= longest_pattern && std::regex_match(module, expression)) first = place;
  }
  return first != numbers_.size() ? std::optional{numbers_[first]} : std::nullopt;
}

}  // namespace gpudiff::adapters
