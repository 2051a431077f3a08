#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpudiff {

constexpr char32_t replacement_character = 0xFFFD;

/// Consumes one character of non-empty UTF-8 `text`, or one byte if it starts with none.
std::optional<char32_t> take_character(std::string_view& text);
void append_character(std::string& text, char32_t character);
bool is_utf8(std::string_view text);

/// Escapes what a terminal would obey or hide: controls, direction overrides and bytes that are not UTF-8.
std::string printable(std::string_view text);

/// The terminal columns that printable `text` takes.
std::size_t display_width(std::string_view text);

/// Converts a text file in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, to plain UTF-8.
std::string decode_text_file(std::string_view bytes);

}  // namespace gpudiff
