#include "formats/pickle/heap.hpp"

#include "core/error.hpp"
#include "formats/limits.hpp"

namespace gpudiff::pickle {

void heap::require_room() const {
  if (texts_.size() + nodes_.size() >= limits::pickle_objects) {
    fail(errc::unsupported, "the pickle has more than the limit of {} objects", with_commas(limits::pickle_objects));
  }
}

item heap::make_text(kind type, std::string_view content) {
  require_room();
  texts_.emplace_back(content);
  return {type, static_cast<std::int64_t>(texts_.size() - 1)};
}

item heap::make_stored_bytes(stored_bytes content) {
  item const made = make_text(kind::bytes, {});
  stored_.emplace(made.bits, std::move(content));
  return made;
}

stored_bytes const* heap::stored(item found) const {
  auto const place = found.type == kind::bytes ? stored_.find(found.bits) : stored_.end();
  return place != stored_.end() ? &place->second : nullptr;
}

item heap::make_node(kind type, std::vector<item> items) {
  require_room();
  nodes_.push_back({std::move(items)});
  return {type, static_cast<std::int64_t>(nodes_.size() - 1)};
}

std::vector<item>& heap::items_for_change(item container) {
  return nodes_.at(static_cast<std::size_t>(container.bits)).items;
}

std::string_view heap::text(item found) const {
  if (found.type != kind::text && found.type != kind::bytes && found.type != kind::global) return {};
  return texts_[static_cast<std::size_t>(found.bits)];
}

std::span<item const> heap::items(item container) const {
  if (!container.is_container()) return {};
  return nodes_[static_cast<std::size_t>(container.bits)].items;
}

item heap::at(item container, std::size_t index) const {
  std::span<item const> const all = items(container);
  return index < all.size() ? all[index] : item{};
}

std::string_view heap::function_of(item call) const {
  item const function = call.type == kind::call ? at(call, node::function) : item{};
  return function.type == kind::global ? text(function) : std::string_view{};
}

item heap::argument(item call, std::size_t index) const {
  return call.type == kind::call ? at(at(call, node::arguments), index) : item{};
}
item heap::state_of(item call) const { return call.type == kind::call ? at(call, node::state) : item{}; }

std::span<item const> heap::pairs(item mapping) const {
  if (mapping.type == kind::dict) return items(mapping);
  return mapping.type == kind::call ? items(at(mapping, node::added_pairs)) : std::span<item const>{};
}

std::span<item const> heap::sequence(item found) const {
  if (found.type == kind::list || found.type == kind::tuple || found.type == kind::set) return items(found);
  if (found.type != kind::call) return {};
  std::string_view const function = function_of(found);
  bool const wraps_argument =
      function == "torch.Size" || function == "builtins.set" || function == "builtins.frozenset";
  return items(wraps_argument ? argument(found, 0) : at(found, node::added_items));
}

item heap::get(item mapping, std::string_view key) const {
  std::span<item const> const all = pairs(mapping);
  for (std::size_t i = all.size(); i >= 2; i -= 2) {
    if (all[i - 2].type == kind::text && text(all[i - 2]) == key) return all[i - 1];
  }
  return {};
}

item heap::attribute(item object, std::string_view name) const { return in_state(state_of(object), name); }

item heap::in_state(item state, std::string_view name) const {
  if (state.type != kind::tuple) return get(state, name);
  item const found = get(at(state, 0), name);
  return found.type != kind::none ? found : get(at(state, 1), name);
}

std::uint64_t heap::count(item found, std::string_view what) {
  if (found.type != kind::integer) fail(errc::corrupt_file, "its {} is not a 64-bit integer", what);
  if (found.bits < 0) fail(errc::corrupt_file, "its {} is negative: {}", what, found.bits);
  return static_cast<std::uint64_t>(found.bits);
}

shape heap::counts(item found, std::string_view what) const {
  if (!found.is_container()) fail(errc::corrupt_file, "its list of {}s is missing", what);
  if (sequence(found).size() > limits::dimensions)
    fail(errc::unsupported, "it has more than the limit of {} dimensions", limits::dimensions);
  shape numbers;
  for (item const entry : sequence(found)) numbers.push_back(count(entry, what));
  return numbers;
}

}  // namespace gpudiff::pickle
