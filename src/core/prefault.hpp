#pragma once

#include <cstddef>

namespace gpudiff {

/// Maps the pages of a large buffer at once, which costs less than a fault for each. It may do nothing.
void prefault(void* start, std::size_t bytes);

/// For a vector or string that is about to be filled, usually to this size.
template <typename Container>
void reserve_filled(Container& items, std::size_t count) {
  items.reserve(count);
  prefault(items.data(), count * sizeof(typename Container::value_type));  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace gpudiff
