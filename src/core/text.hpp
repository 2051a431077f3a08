#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpudiff {

/// ASCII only, whatever the locale.
std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
/// One or more digits, and nothing else.
bool is_number(std::string_view text);
/// Replaces each run of digits.
std::string replace_numbers(std::string_view text, std::string_view to);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::vector<std::string> const& parts, std::string_view separator);

/// Lower case, with `_` for `-` and without leading dashes.
std::string canonical_key(std::string_view key);

/// "a, b, c and 4 more".
std::string join_some(std::vector<std::string> const& parts, std::size_t most = 3);

/// A total order in which `layers.2` comes before `layers.10`.
bool natural_less(std::string_view a, std::string_view b);
void sort_naturally(std::vector<std::string>& names);

/// Shell wildcards, where `*` also matches dots and slashes. A name always matches itself, brackets or not.
bool glob_matches(std::string const& pattern, std::string const& name);
bool any_glob_matches(std::vector<std::string> const& patterns, std::string const& name);

/// "; did you mean 'X'?" for the nearest candidate that `word` abbreviates or misspells in at most a third of its
/// letters. Empty if none is that close.
std::string suggestion(std::string_view word, std::vector<std::string> const& candidates);

}  // namespace gpudiff
