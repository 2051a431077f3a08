#include "core/decode_text.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

/// Appends to `text`, and returns false at the first bytes that are no character.
bool decode(std::string_view bytes, std::string& text) {
  constexpr unsigned byte_order_mark = 0xFEFF;  // Tools that add one to a file that has one leave two.
  rapidjson::MemoryStream raw{bytes.data(), bytes.size()};
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input{raw};
  for (unsigned character = 0; input.Peek() != 0 || raw.Tell() < bytes.size();) {
    if (!rapidjson::AutoUTF<unsigned>::Decode(input, &character)) return false;
    if (character != byte_order_mark || !text.empty()) append_character(text, character);
  }
  return true;
}

}  // namespace

std::string decode_text_file(std::string_view bytes) {
  std::string text;
  if (decode(bytes, text)) return text;
  fail(errc::corrupt_file, "line {} is not UTF-8 or UTF-16; save the file as UTF-8",
       1 + std::count(text.begin(), text.end(), '\n'));
}

std::string decode_text_start(std::string_view bytes) {
  std::string text;
  decode(bytes, text);
  return text;
}

}  // namespace gpudiff
