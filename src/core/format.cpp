// Debian ships fmt as a shared library only, and the binary must need nothing but libc.
#define FMT_HEADER_ONLY
#include "core/format.hpp"

#include <fmt/format.h>

#include <array>

namespace gpudiff {

std::string vformatted(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string human_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return formatted("{} B", bytes);
  constexpr std::array units{"kB", "MB", "GB", "TB", "PB", "EB"};
  double amount = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  int const decimals = amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0;
  return formatted("{:.{}f} {}", amount, decimals, units.at(unit));
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t number, std::string_view noun) {
  return formatted("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

}  // namespace gpudiff
