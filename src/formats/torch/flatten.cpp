#include "formats/torch/flatten.hpp"

#include <algorithm>
#include <bit>

#include "core/json_write.hpp"
#include "core/utf8.hpp"
#include "formats/limits.hpp"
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

/// Protocol 2 has no bytes, and writes them as a call that encodes text as Latin-1.
std::string bytes_of_item(heap const& objects, item found) {
  if (objects.function_of(found) != "_codecs.encode") return std::string{objects.text(found).substr(0, 16)};
  std::string bytes;
  for (std::string_view text = objects.text(objects.argument(found, 0)).substr(0, 32); !text.empty();) {
    bytes += static_cast<char>(take_character(text).value_or(0));
  }
  return bytes;
}

value numpy_scalar(heap const& objects, item call) {
  std::string_view const type = objects.text(objects.argument(objects.argument(call, 0), 0));
  std::string const bytes = bytes_of_item(objects, objects.argument(call, 1));
  if (type.size() != 2 || type[1] != static_cast<char>('0' + bytes.size())) return {};
  if (type == "i8") return little_at<std::int64_t>(bytes, 0);
  if (type == "i4") return little_at<std::int32_t>(bytes, 0);
  if (type == "f8") return little_at<double>(bytes, 0);
  if (type == "f4") return static_cast<double>(little_at<float>(bytes, 0));
  return {};
}

}  // namespace

value scalar_value(heap const& objects, item found) {
  switch (found.type) {
    case kind::boolean: return found.bits != 0;
    case kind::integer: return found.bits;
    case kind::real: return std::bit_cast<double>(found.bits);
    case kind::text: return objects.text(found);
    default: break;
  }
  std::string_view const function = objects.function_of(found);
  return function.starts_with("numpy.") && function.ends_with(".multiarray.scalar") ? numpy_scalar(objects, found)
                                                                                    : value{};
}

flattener::flattener(heap const& objects) : objects_{objects}, tallies_(objects.nodes()) {}

bool flattener::is_module(item found) const {
  return objects_.attribute(found, "_parameters").is_container() &&
         objects_.attribute(found, "_modules").is_container();
}

std::vector<named_item> flattener::children(item parent) const {
  std::vector<named_item> found;
  if (is_module(parent)) {
    add_pairs(objects_, objects_.attribute(parent, "_buffers"), found);
    for (item const name : objects_.sequence(objects_.attribute(parent, "_non_persistent_buffers_set"))) {
      std::erase_if(found, [&](named_item const& buffer) { return buffer.name == objects_.text(name); });
    }
    add_pairs(objects_, objects_.attribute(parent, "_parameters"), found);
    add_pairs(objects_, objects_.attribute(parent, "_modules"), found);
    return found;
  }
  // TorchScript keeps a module's parameters and children as plain attributes.
  add_pairs(objects_, objects_.function_of(parent).starts_with("__torch__.") ? objects_.state_of(parent) : parent,
            found);
  if (parent.type == kind::set || !found.empty()) return found;
  std::span<item const> const items = objects_.sequence(parent);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].is_container()) found.push_back({std::to_string(i), items[i]});
  }
  return found;
}

std::uint32_t flattener::count_tensors(item found, std::size_t depth) {
  using enum tally::progress;
  if (!found.is_container()) return 0;
  if (is_tensor(objects_, found)) return 1;
  tally& own = tallies_[static_cast<std::size_t>(found.bits)];
  if (own.state == done) return own.tensors;
  if (own.state != unseen) {
    own.state = open_and_reentered;  // Harmless in a configuration, endless around tensors.
    return 0;
  }
  if (depth > limits::nesting)
    fail(errc::unsupported, "its containers are nested deeper than the limit of {} levels", limits::nesting);
  own.state = open;
  std::uint32_t total = 0;
  for (named_item const& child : children(found)) {
    total = std::min<std::uint32_t>(total + count_tensors(child.content, depth + 1), limits::tensors + 1);
  }
  if (own.state == open_and_reentered && total != 0) fail(errc::corrupt_file, "a container of tensors contains itself");
  own = {done, total};
  return total;
}

bool flattener::holds_tensors(item found) { return count_tensors(found, 0) != 0; }

std::vector<named_item> flattener::tensors_below(item root) {
  std::uint32_t const count = count_tensors(root, 0);
  if (count != 0) require_room_for_tensor(count - 1);
  std::vector<named_item> found;
  found.reserve(count);
  collect(root, {}, 0, found);
  return found;
}

void flattener::collect(item found, std::string const& name, std::size_t depth, std::vector<named_item>& out) {
  if (count_tensors(found, depth) == 0) return;
  if (depth > limits::nesting)
    fail(errc::unsupported, "its containers are nested deeper than the limit of {} levels", limits::nesting);
  name_bytes_ += name.size();
  if (name_bytes_ > limits::name_bytes)
    fail(errc::unsupported, "its names take more than the limit of {}", human_bytes(limits::name_bytes));
  if (is_tensor(objects_, found)) return out.push_back({name, found});
  for (named_item const& child : children(found))
    collect(child.content, depth == 0 ? child.name : name + "." + child.name, depth + 1, out);
}

}  // namespace gpudiff::torch
