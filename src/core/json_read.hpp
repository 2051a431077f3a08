#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/value.hpp"

namespace gpudiff {

constexpr std::size_t max_json_depth = 64;

/// Parses strict JSON. Duplicate keys and nesting past `max_json_depth` are errors.
value parse_json(std::string_view text);

/// Parses JSON as people write it, with `//`, `/* */` and `#` comments and trailing commas.
value parse_relaxed_json(std::string text);

/// Parses JSON as Python writes it. `NaN`, `Infinity` and `-Infinity` become strings.
value parse_python_json(std::string_view text);

/// Hands over each member of a JSON object once it is read, so that a large header is never held as a tree.
/// The caller checks these top-level keys for duplicates.
void for_each_json_member(std::string_view text, std::function<void(std::string, value)> const& visit);

}  // namespace gpudiff
