#include "models/loaders/table.hpp"

#include "core/json.hpp"

#pragma GCC diagnostic ignored "-Woverlength-strings"

namespace gpudiff {

value loaders_entry(std::string const& key) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a view of a literal this long cannot be measured at compile time.
  static constexpr char table[] =
#include "embedded/loaders.inc"
      ;
  std::string_view const text{table, sizeof table - 1};
  // The entries are sorted, one on each line, so a job reads a few pages of the table.
  std::size_t low = text.find('\n') + 1;
  for (std::size_t high = text.rfind("\n}"); low < high;) {
    std::size_t const start = text.rfind('\n', low + (high - low) / 2 - 1) + 1;
    std::string_view line = text.substr(start, text.find('\n', start) - start);
    std::string_view const name = line.substr(1, line.find('"', 1) - 1);
    if (name < key) {
      low = start + line.size() + 1;
    } else if (name > key) {
      high = start - 1;
    } else {
      if (line.ends_with(',')) line.remove_suffix(1);
      value entry = parse_json(line.substr(name.size() + 3));
      return entry.if_text() != nullptr ? loaders_entry(entry.text()) : entry;
    }
  }
  return {};
}

}  // namespace gpudiff
