#include "core/ranges.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace gpudiff {

// Each of a model's names is searched for several words that it seldom has, and libc takes longer to set up a search
// than this takes to rule one out.
bool has_part(std::string_view text, std::string_view part) {
  using characters [[gnu::vector_size(16)]] = char;
  if (part.empty() || text.size() < part.size()) return part.empty();
  if (std::size_t const places = text.size() - part.size() + 1; places >= sizeof(characters)) {
    decltype(characters{} == 0) may_fit{};
    for (std::size_t next = 0; next < places; next += sizeof(characters)) {
      auto const fits = [&, start = &text[std::min(next, places - sizeof(characters))]](std::size_t i) {
        characters found;
        std::memcpy(&found, start + i, sizeof found);
        return found == part[i];
      };
      may_fit |= fits(0) & fits(part.size() / 2) & fits(part.size() - 1);
    }
    auto const halves = std::bit_cast<std::array<std::uint64_t, 2>>(may_fit);
    if ((halves[0] | halves[1]) == 0) return false;
  }
  return ::memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

}  // namespace gpudiff
