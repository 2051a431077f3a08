#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/value.hpp"

namespace gpudiff {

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

}  // namespace gpudiff
