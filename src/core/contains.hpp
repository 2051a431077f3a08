#pragma once

#include <algorithm>
#include <string_view>
#include <type_traits>

namespace gpudiff {

/// Whether text has a character or a part, or any other range an item.
template <typename Range, typename Item>
bool contains(Range const& range, Item const& item) {
  if constexpr (std::is_convertible_v<Range const&, std::string_view>) {
    return std::string_view{range}.find(item) != std::string_view::npos;
  } else {
    return std::find(std::begin(range), std::end(range), item) != std::end(range);
  }
}

}  // namespace gpudiff
