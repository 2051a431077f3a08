#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <type_traits>
#include <vector>

namespace gpudiff {

bool has_part(std::string_view text, std::string_view part);

/// Whether text has a character or a part, or any other range an item.
template <typename Range, typename Item>
bool contains(Range const& range, Item const& item) {
  if constexpr (std::is_convertible_v<Range const&, std::string_view> &&
                std::is_convertible_v<Item const&, std::string_view>) {
    return has_part(range, item);
  } else if constexpr (std::is_convertible_v<Range const&, std::string_view>) {
    return std::string_view{range}.find(item) != std::string_view::npos;
  } else {
    return std::find(std::begin(range), std::end(range), item) != std::end(range);
  }
}

/// What `make` gives for each item, in order. `make` may be a pointer to a member. `Item` is its type unless named.
template <typename Item = void, typename Range, typename Make>
auto vector_from(Range&& range, Make const& make) {
  using made = std::decay_t<std::invoke_result_t<Make const&, decltype(*std::begin(range))>>;
  std::vector<std::conditional_t<std::is_void_v<Item>, made, Item>> items;
  items.reserve(std::size(range));
  for (auto&& item : range) items.emplace_back(std::invoke(make, item));
  return items;
}

template <typename Item, typename Range>
void append(std::vector<Item>& items, Range const& more) {
  items.insert(items.end(), std::begin(more), std::end(more));
}

}  // namespace gpudiff
