#pragma once

#include <utf8proc.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

// utf8proc, for C++ strings.
namespace gpudiff {

constexpr char32_t replacement_character = 0xFFFD;

/// Consumes one character of non-empty UTF-8 `text`, or one byte if it starts with none.
inline std::optional<char32_t> take_character(std::string_view& text) {
  utf8proc_int32_t character = 0;
  utf8proc_ssize_t const length = utf8proc_iterate(reinterpret_cast<utf8proc_uint8_t const*>(text.data()),
                                                   static_cast<utf8proc_ssize_t>(text.size()), &character);
  text.remove_prefix(length > 0 ? length : 1);
  return length > 0 ? std::optional<char32_t>{character} : std::nullopt;
}

inline void append_character(std::string& text, char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(),
              bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data()));
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text)) return false;
  }
  return true;
}

}  // namespace gpudiff
