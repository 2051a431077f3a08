#include "core/json.hpp"

#include "core/ranges.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

constexpr char32_t first_of_escapes = 0xEF00;

bool is_escape(char32_t character) {
  return character >= first_of_escapes + 0x80 && character <= first_of_escapes + 0xFF;
}

std::string escape_bytes(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    std::string_view const before = text;
    std::optional<char32_t> const character = take_character(text);
    for (char const byte : before.substr(0, before.size() - text.size())) {
      if (character && !is_escape(*character)) {
        escaped += byte;
      } else {
        append_character(escaped, first_of_escapes + static_cast<unsigned char>(byte));
      }
    }
  }
  return escaped;
}

std::string restore_bytes(std::string_view text) {
  std::string restored;
  while (!text.empty()) {
    char32_t const character = take_character(text).value_or(replacement_character);
    if (is_escape(character)) {
      restored += static_cast<char>(character - first_of_escapes);
    } else {
      append_character(restored, character);
    }
  }
  return restored;
}

value with_texts_changed(value const& content, std::string (*change)(std::string_view)) {
  if (content.if_text() != nullptr) return change(content.text());
  if (content.if_array() != nullptr) {
    return vector_from<value>(content.items(), [&](value const& item) { return with_texts_changed(item, change); });
  }
  if (content.if_object() == nullptr) return content;
  object members;
  for (member const& entry : content.members())
    members.add(change(entry.key), with_texts_changed(entry.content, change));
  return members;
}

}  // namespace

value with_bytes_escaped(value const& content) { return with_texts_changed(content, escape_bytes); }
value with_bytes_restored(value const& content) { return with_texts_changed(content, restore_bytes); }

}  // namespace gpudiff
