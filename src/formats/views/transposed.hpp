#pragma once

#include <vector>

#include "formats/source.hpp"

namespace gpudiff {

/// Matrices of one shape that are stored column by column.
struct column_major {
  /// The first element of each.
  std::vector<location> matrices;
  std::uint32_t element_bytes;
  std::uint64_t rows, columns;
  /// The bytes from one column to the next.
  std::uint64_t column_step;
};

/// Their row-major bytes, for matrices with such long rows that gathering a few at a time would read the whole storage
/// again and again. They are turned once, into a file in TMPDIR that lasts until they have been read. `gathered` gives
/// the same bytes, and serves small reads and machines without that room.
location transposed_on_disk(column_major stored, location gathered);

}  // namespace gpudiff
