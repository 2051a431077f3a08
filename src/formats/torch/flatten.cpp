#include "formats/torch/flatten.hpp"

#include <algorithm>
#include <bit>

#include "core/json.hpp"
#include "formats/limits.hpp"
#include "formats/torch/numpy.hpp"
#include "formats/torch/rebuild.hpp"

namespace gpudiff::torch {
namespace {

using pickle::heap;
using pickle::item;
using pickle::kind;

/// As Python's str() writes a dict's key.
std::string key_text(heap const& objects, item key, bool nested = false) {
  constexpr std::size_t longest_tuple = 16;
  switch (key.type) {
    case kind::text: return nested ? formatted("'{}'", objects.text(key)) : std::string{objects.text(key)};
    case kind::bytes: return formatted("b'{}'", objects.text(key));
    case kind::global: return formatted("<class '{}'>", objects.text(key));
    case kind::none: return "None";
    case kind::boolean: return key.bits != 0 ? "True" : "False";
    case kind::tuple: {
      std::span<item const> const parts = objects.items(key);
      if (nested || parts.size() > longest_tuple) return "(...)";
      std::string text;
      for (item const part : parts) text += (text.empty() ? "" : ", ") + key_text(objects, part, true);
      return "(" + text + (parts.size() == 1 ? ",)" : ")");
    }
    default: break;
  }
  value const number = scalar_value(objects, key);
  return number.is_null() ? formatted("<{} {}>", objects.function_of(key), key.bits) : plain_text(number);
}

void add_pairs(heap const& objects, item mapping, std::vector<named_item>& out) {
  std::span<item const> const pairs = objects.pairs(mapping);
  for (std::size_t i = 0; i < pairs.size(); i += 2) out.push_back({key_text(objects, pairs[i]), pairs[i + 1]});
}

void add_numbered(std::span<item const> items, std::size_t first, std::vector<named_item>& out) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].is_container()) out.push_back({std::to_string(first + i), items[i]});
  }
}

/// What a UserDict, a UserList or an array of objects wraps, else `found` itself. A subclass is known by its one field.
item without_wrapper(heap const& objects, item found) {
  if (found.type != kind::call || !objects.pairs(found).empty()) return found;
  if (item const list = objects_of_numpy_array(objects, found); list.is_container()) return list;
  item const data = objects.attribute(found, "data");
  std::string_view const type = objects.function_of(found);
  bool const is_wrapper =
      type.ends_with("UserDict") || type.ends_with("UserList") || objects.pairs(objects.state_of(found)).size() == 2;
  return is_wrapper && (data.type == kind::list || !objects.pairs(data).empty()) ? data : found;
}

/// A named tuple is pickled without the names of its fields, so they are numbered like a tuple's.
void add_fields(heap const& objects, item object, std::vector<named_item>& out) {
  std::span<item const> const arguments = objects.items(objects.at(object, pickle::node::arguments));
  add_numbered(arguments, 0, out);
  item const state = objects.state_of(object);
  std::span<item const> const parts = objects.sequence(state);
  bool const has_slots = state.type == kind::tuple && parts.size() == 2 && parts[1].type == kind::dict &&
                         (parts[0].type == kind::none || parts[0].type == kind::dict);
  if (has_slots) {
    for (item const part : parts) add_pairs(objects, part, out);
  } else if (!objects.pairs(state).empty()) {
    add_pairs(objects, state, out);
  } else {
    add_numbered(parts.empty() ? std::span{&state, 1} : parts, arguments.size(), out);
  }
}

[[noreturn]] void fail_too_deep() {
  fail(errc::unsupported, "its containers are nested deeper than the limit of {} levels", limits::nesting);
}

}  // namespace

std::vector<named_item> entries_of(heap const& objects, item mapping) {
  std::vector<named_item> found;
  add_pairs(objects, mapping, found);
  return found;
}

value scalar_value(heap const& objects, item found) {
  switch (found.type) {
    case kind::boolean: return found.bits != 0;
    case kind::integer: return found.bits;
    case kind::real: return python_float(std::bit_cast<double>(found.bits));
    case kind::text: return objects.text(found);
    default: break;
  }
  return numpy_scalar(objects, found);
}

flattener::flattener(heap const& objects) : objects_{objects}, tallies_(objects.nodes()) {}

bool flattener::is_module(item found) const {
  return objects_.attribute(found, "_parameters").is_container() &&
         objects_.attribute(found, "_modules").is_container();
}

bool flattener::is_filled_mapping(item found) const {
  return !objects_.pairs(without_wrapper(objects_, found)).empty();
}

bool flattener::is_object(item found) const {
  return found.type == kind::call && objects_.pairs(found).empty() && objects_.sequence(found).empty() &&
         !is_module(found) && !objects_.function_of(found).starts_with("__torch__.");
}

std::vector<named_item> flattener::transient_buffers(item found) const {
  std::vector<named_item> buffers;
  for (item const name : objects_.sequence(objects_.attribute(found, "_non_persistent_buffers_set"))) {
    buffers.push_back(
        {std::string{objects_.text(name)}, objects_.get(objects_.attribute(found, "_buffers"), objects_.text(name))});
  }
  return buffers;
}

std::vector<named_item> flattener::children(item parent) const {
  std::vector<named_item> found;
  if (is_module(parent)) {
    add_pairs(objects_, objects_.attribute(parent, "_buffers"), found);
    for (named_item const& transient : transient_buffers(parent))
      std::erase_if(found, [&](named_item const& buffer) { return buffer.name == transient.name; });
    add_pairs(objects_, objects_.attribute(parent, "_parameters"), found);
    add_pairs(objects_, objects_.attribute(parent, "_modules"), found);
    return found;
  }
  // TorchScript keeps a module's parameters and children as plain attributes.
  if (objects_.function_of(parent).starts_with("__torch__.")) return entries_of(objects_, objects_.state_of(parent));
  parent = without_wrapper(objects_, parent);
  if (is_object(parent)) {
    add_fields(objects_, parent, found);
    return found;
  }
  add_pairs(objects_, parent, found);
  if (parent.type != kind::set && found.empty()) add_numbered(objects_.sequence(parent), 0, found);
  return found;
}

// Objects point to their owners and form long chains. Among them, a loop or the limit of depth only ends the search,
// and `coverage` names what was missed.
std::uint32_t flattener::count_tensors(item found, std::size_t depth, bool is_in_object) {
  using enum tally::progress;
  if (!found.is_container()) return 0;
  if (is_tensor(objects_, found)) return 1;
  tally& own = tallies_[static_cast<std::size_t>(found.bits)];
  if (own.state == done) return own.tensors;
  is_in_object = is_in_object || is_object(found);
  if (own.state != unseen) {
    if (!is_in_object) own.state = open_and_reentered;  // Harmless in a configuration, endless around tensors.
    return 0;
  }
  if (depth > limits::nesting && is_in_object) return 0;
  if (depth > limits::nesting) fail_too_deep();
  own.state = open;
  std::uint32_t total = 0;
  for (named_item const& child : children(found)) {
    total = std::min<std::uint32_t>(total + count_tensors(child.content, depth + 1, is_in_object), limits::tensors + 1);
  }
  if (own.state == open_and_reentered && total != 0) fail(errc::corrupt_file, "a container of tensors contains itself");
  own = {done, total, ++done_};
  return total;
}

bool flattener::holds_tensors(item found) { return count_tensors(found, 0, false) != 0; }

std::vector<named_item> flattener::tensors_below(item root) {
  std::uint32_t const count = count_tensors(root, 0, false);
  if (count == 0) return {};
  require_room_for_tensor(count - 1);
  std::vector<named_item> found;
  found.reserve(count);
  collect({{}, root}, 0, found);
  return found;
}

void flattener::collect(named_item const& found, std::size_t depth, std::vector<named_item>& out) {
  if (depth > limits::nesting && found.is_in_object) return;
  if (depth > limits::nesting) fail_too_deep();
  name_bytes_ += found.name.size() + 1;
  if (name_bytes_ > limits::name_bytes)
    fail(errc::unsupported, "its names take more than the limit of {}", human_bytes(limits::name_bytes));
  if (is_tensor(objects_, found.content)) {
    require_room_for_tensor(out.size());
    return out.push_back(found);
  }
  std::uint32_t const order = tallies_[static_cast<std::size_t>(found.content.bits)].order;
  bool const is_in_object = found.is_in_object || is_object(found.content);
  for (named_item const& child : children(found.content)) {
    if (!child.content.is_container()) continue;
    tally const& below = tallies_[static_cast<std::size_t>(child.content.bits)];
    if (is_tensor(objects_, child.content) || (below.tensors != 0 && below.order < order))
      collect({depth == 0 ? child.name : found.name + "." + child.name, child.content, is_in_object}, depth + 1, out);
  }
}

}  // namespace gpudiff::torch
