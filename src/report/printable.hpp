#pragma once

#include <string>
#include <string_view>

namespace gpudiff {

/// Escapes what a terminal would obey or hide: controls, direction overrides and bytes that are not UTF-8.
std::string printable(std::string_view text);

/// The terminal columns that printable `text` takes.
std::size_t display_width(std::string_view text);

}  // namespace gpudiff
