#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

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

/// Receives a document piece by piece.
using text_sink = std::function<void(std::string_view)>;

/// JSON without white space. Doubles read back exactly; bytes that are not UTF-8 become U+FFFD.
std::string to_json(value const& content);

/// Likewise for an object that is too large to be held as a tree. `member_at` is called in order.
std::string to_json(std::size_t members, std::function<member(std::size_t)> const& member_at);

/// Indented JSON with a final newline. An array's items that hold no further tables take one line each.
/// With several `threads`, the items of a lazy array are made on all of them at once.
void write_json(value const& content, text_sink const& sink, unsigned threads = 1);
std::string to_indented_json(value const& content);

/// A string as it is, anything else as JSON.
std::string plain_text(value const& content);

// These edit a document in place, and leave all its other bytes. A path that leads nowhere changes nothing.

/// Adds the member to its object if that lacks it.
void set_member(std::string& text, std::vector<std::string> const& path, value const& content);
void replace_member(std::string& text, std::vector<std::string> const& path, value const& content);
void remove_member(std::string& text, std::vector<std::string> const& path);

// JSON text is UTF-8, and a file's name need not be. What gpudiff stores for a later run must give the same bytes back.

/// Spells each byte that is no UTF-8 as the private-use character U+EF00 plus its value, in all keys and texts. Such
/// characters themselves are spelled byte by byte.
value with_bytes_escaped(value const& content);
value with_bytes_restored(value const& content);

}  // namespace gpudiff
