#pragma once

#include <string>
#include <string_view>

namespace gpudiff {

/// Gives text in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, as plain UTF-8. Throws for other bytes.
std::string decode_text_file(std::string_view bytes);

/// As much of it as is text.
std::string decode_text_start(std::string_view bytes);

}  // namespace gpudiff
