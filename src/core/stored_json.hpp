#pragma once

#include "core/value.hpp"

// JSON text is UTF-8, and a file's name need not be. What gpudiff stores for a later run must give the same bytes back.
namespace gpudiff {

/// Spells each byte that is no UTF-8 as the private-use character U+EF00 plus its value, in all keys and texts. Such
/// characters themselves are spelled byte by byte.
value with_bytes_escaped(value const& content);
value with_bytes_restored(value const& content);

}  // namespace gpudiff
