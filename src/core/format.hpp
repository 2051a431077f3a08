#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace gpudiff {

std::string vformatted(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with fmt's implementation compiled once instead of in every caller.
template <typename... Args>
std::string formatted(fmt::format_string<Args const&...> pattern, Args const&... arguments) {
  return vformatted(pattern, fmt::make_format_args(arguments...));
}

/// "1.50 GB", in powers of 1000.
std::string human_bytes(std::uint64_t bytes);

/// "1,234,567".
std::string with_commas(std::uint64_t number);

/// "1 tensor", "2,048 tensors".
std::string counted(std::uint64_t number, std::string_view noun);

}  // namespace gpudiff
