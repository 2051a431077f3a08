#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/source.hpp"

namespace gpudiff::zip {

struct entry {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t crc = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t header_offset = 0;
};

/// A ZIP file, or a slice of a file that is one, by its central directory.
/// This is our own code because libzip gives no data offsets and Debian's minizip is wrong past 4 GiB.
class archive {
 public:
  archive(location start, std::uint64_t size);

  /// Sorted by name.
  [[nodiscard]] std::vector<entry> const& entries() const { return entries_; }
  [[nodiscard]] entry const* find(std::string_view name) const;

  /// The entry's unpacked bytes. A deflated one is sequential, and is checked against its CRC when read to its end.
  [[nodiscard]] location open(entry const& wanted) const;
  /// All of a small entry.
  [[nodiscard]] std::string read(entry const& wanted, std::uint64_t limit) const;

 private:
  location start_;
  std::uint64_t size_;
  std::vector<entry> entries_;
};

/// The unpacked bytes of the deflate stream at `packed`.
location inflated(location const& packed, entry const& described);

}  // namespace gpudiff::zip
