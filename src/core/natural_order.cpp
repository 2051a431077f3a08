#include "core/natural_order.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/prefault.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

/// The number at a place, or else one character. Empty past the end.
std::string_view token_at(std::string_view name, std::size_t start) {
  std::size_t end = std::min(start, name.size());
  while (end < name.size() && name[end] >= '0' && name[end] <= '9') ++end;
  return name.substr(std::min(start, name.size()), std::max<std::size_t>(end - std::min(start, end), 1));
}

/// Names in the order of their bytes lack only that shorter numbers go first. They agree up to `start`.
void put_short_numbers_first(std::span<std::string_view const> names, std::span<std::size_t> order, std::size_t start,
                             int depth) {
  if (order.size() < 2 || depth == 0) return;
  std::string_view const first = names[order.front()];
  auto const shared = static_cast<std::size_t>(std::ranges::mismatch(first, names[order.back()]).in1 - first.begin());
  std::size_t place = shared;
  while (place > start && first[place - 1] >= '0' && first[place - 1] <= '9') --place;
  struct group {
    std::size_t length, begin, end;
  };
  std::vector<group> groups;
  for (std::size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    std::string_view const token = token_at(names[order[begin]], place);
    while (end < order.size() && token_at(names[order[end]], place) == token) ++end;
    if (!token.empty())
      put_short_numbers_first(names, order.subspan(begin, end - begin), place + token.size(), depth - 1);
    groups.push_back({is_number(token) ? token.size() : 0, begin, end});
  }
  // Numbers lie together, between the characters below the digits and those above.
  auto const numbers = std::ranges::find_if(groups, &group::length);
  auto const rest = std::find_if(numbers, groups.end(), [](group const& one) { return one.length == 0; });
  if (std::ranges::is_sorted(numbers, rest, {}, &group::length)) return;
  std::ranges::stable_sort(numbers, rest, {}, &group::length);
  std::vector<std::size_t> before;
  reserve_filled(before, order.size());
  before.assign(order.begin(), order.end());
  auto next = order.begin();
  for (group const& one : groups) next = std::copy(before.data() + one.begin, before.data() + one.end, next);
}

}  // namespace

ordered_names natural_order(std::span<std::string_view const> names) {
  constexpr int deepest = 16;
  std::vector<std::size_t> order;
  reserve_filled(order, names.size());
  order.resize(names.size());
  std::iota(order.begin(), order.end(), 0);
  auto const by_name = [&](std::size_t a, std::size_t b) { return natural_less(names[a], names[b]); };
  auto const first_fault = [&] { return std::ranges::adjacent_find(order, std::not_fn(by_name)); };
  if (first_fault() == order.end()) return {std::move(order)};
  put_short_numbers_first(names, order, 0, deepest);
  if (first_fault() == order.end()) return {std::move(order)};
  std::ranges::stable_sort(order, by_name);  // Merging is quick on what is nearly in order.
  auto const twice = first_fault();
  std::optional<std::string_view> const repeated = twice != order.end() ? std::optional{names[*twice]} : std::nullopt;
  return {std::move(order), repeated};
}

}  // namespace gpudiff
