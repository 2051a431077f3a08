#include "core/unicode.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace gpudiff {
namespace {

using namespace std::string_view_literals;

bool within(char32_t c, char32_t first, char32_t last) { return c >= first && c <= last; }
bool is_scalar_value(char32_t c) { return c <= 0x10FFFF && !within(c, 0xD800, 0xDFFF); }

struct wide_encoding {
  std::size_t unit_bytes;
  bool big_endian;
};

/// The mark tells; without one, the zero bytes of the first character do, which is ASCII in all that we read.
std::optional<wide_encoding> detect_wide_encoding(std::string_view bytes) {
  if (bytes.size() >= 4 && bytes.substr(0, 2) == "\0\0"sv) return wide_encoding{4, true};
  if (bytes.size() >= 4 && bytes.substr(2, 2) == "\0\0"sv) return wide_encoding{4, false};
  if (bytes.size() < 2) return std::nullopt;
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return wide_encoding{2, true};
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return wide_encoding{2, false};
  return std::nullopt;
}

std::string narrow(std::string_view bytes, wide_encoding encoding) {
  auto const take_unit = [&] {
    if (bytes.size() < encoding.unit_bytes) fail(errc::corrupt_file, "the text ends in the middle of a character");
    char32_t unit = 0;
    for (std::size_t i = 0; i < encoding.unit_bytes; ++i) {
      unit = unit << 8 | static_cast<unsigned char>(bytes[encoding.big_endian ? i : encoding.unit_bytes - 1 - i]);
    }
    bytes.remove_prefix(encoding.unit_bytes);
    return unit;
  };
  std::string text;
  while (!bytes.empty()) {
    char32_t character = take_unit();
    if (within(character, 0xD800, 0xDBFF)) {
      char32_t const low = take_unit();
      if (within(low, 0xDC00, 0xDFFF)) character = 0x10000 + ((character - 0xD800) << 10) + (low - 0xDC00);
    }
    if (!is_scalar_value(character)) fail(errc::corrupt_file, "not a text file in UTF-8, UTF-16 or UTF-32");
    append_character(text, character);
  }
  return text;
}

std::size_t valid_prefix(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty()) {
    std::size_t const position = text.size() - rest.size();
    if (!take_character(rest)) return position;
  }
  return text.size();
}

}  // namespace

std::optional<char32_t> take_character(std::string_view& text) {
  std::string_view const whole = text;
  auto const lead = static_cast<unsigned char>(whole[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  std::size_t const length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || whole.size() < length) return std::nullopt;
  char32_t character = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    auto const next = static_cast<unsigned char>(whole[i]);
    if ((next & 0xC0) != 0x80) return std::nullopt;
    character = character << 6 | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  if (character < smallest.at(length) || !is_scalar_value(character)) return std::nullopt;
  text.remove_prefix(length - 1);
  return character;
}

void append_character(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  int const continuations = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> continuations) | character >> (6 * continuations));
  for (int i = continuations - 1; i >= 0; --i) text += static_cast<char>(0x80 | (character >> (6 * i) & 0x3F));
}

bool is_utf8(std::string_view text) { return valid_prefix(text) == text.size(); }

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    auto const lead = static_cast<unsigned>(static_cast<unsigned char>(text[0]));
    std::optional<char32_t> const c = take_character(text);
    if (!c || *c < 0x20 || *c == 0x7F) {
      shown += formatted("\\x{:02x}", lead);
    } else if (within(*c, 0x80, 0x9F) || within(*c, 0x2028, 0x202E) || within(*c, 0x2066, 0x2069)) {
      shown += formatted("\\u{:04x}", static_cast<unsigned>(*c));
    } else {
      append_character(shown, *c);
    }
  }
  return shown;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    char32_t const c = take_character(text).value_or(replacement_character);
    if (within(c, 0x300, 0x36F) || within(c, 0x200B, 0x200F) || within(c, 0xFE00, 0xFE0F)) continue;
    bool const wide = within(c, 0x1100, 0x115F) || within(c, 0x2E80, 0xA4CF) || within(c, 0xAC00, 0xD7A3) ||
                      within(c, 0xF900, 0xFAFF) || within(c, 0xFF00, 0xFF60) || within(c, 0x1F300, 0x1FAFF) ||
                      within(c, 0x20000, 0x3FFFD);
    width += wide ? 2 : 1;
  }
  return width;
}

std::string decode_text_file(std::string_view bytes) {
  std::optional<wide_encoding> const wide = detect_wide_encoding(bytes);
  std::string text = wide ? narrow(bytes, *wide) : std::string{bytes};
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (std::size_t const valid = valid_prefix(text); valid != text.size()) {
    auto const line = 1 + std::count(text.begin(), text.begin() + static_cast<std::ptrdiff_t>(valid), '\n');
    fail(errc::corrupt_file, "line {} is not UTF-8 or UTF-16; save the file as UTF-8", line);
  }
  return text;
}

}  // namespace gpudiff
