#pragma once

#include "formats/byte_cursor.hpp"
#include "formats/pickle/heap.hpp"

namespace gpudiff::pickle {

/// Reads one pickle of protocol 2 to 5 into `objects` and returns its root. Nothing is imported or run.
/// `references` receives the persistent ids, in order.
item read(byte_cursor& input, heap& objects, std::vector<item>* references = nullptr);

}  // namespace gpudiff::pickle
