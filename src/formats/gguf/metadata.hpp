#pragma once

#include <cstdint>

#include "core/value.hpp"
#include "formats/byte_cursor.hpp"

namespace gpudiff::gguf {

/// The keys of a header, with their whole values. A long array is a `lazy_array` over its bytes, so that a vocabulary
/// takes about what it takes in the file, and nothing to copy.
object read_metadata(byte_cursor& input, std::uint64_t keys, bool big_endian);

/// A count of things that the rest of the file must have room for.
std::uint64_t read_count(byte_cursor& input, bool big_endian, char const* what, std::uint64_t least_bytes_each);

/// For a report: each long array becomes its first items and "... N more".
value shortened(value const& content);

}  // namespace gpudiff::gguf
