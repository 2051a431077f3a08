#include "report/printable.hpp"

#include "core/format.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

bool within(char32_t c, char32_t first, char32_t last) { return c >= first && c <= last; }

}  // namespace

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
  while (!text.empty())
    width += utf8proc_charwidth(static_cast<utf8proc_int32_t>(take_character(text).value_or(replacement_character)));
  return width;
}

}  // namespace gpudiff
