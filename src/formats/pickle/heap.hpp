#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"
#include "formats/source.hpp"

// What a pickle describes, as inert data. A call is recorded with its arguments and is never made.
namespace gpudiff::pickle {

enum class kind : std::uint8_t {
  none,
  boolean,
  integer,
  real,
  big_integer,  ///< too large for 64 bits; its value is not kept
  text,
  bytes,
  global,  ///< `module.name`
  tuple,
  list,
  set,
  dict,
  call,        ///< a function or class applied to arguments, with whatever was then added to the result
  persistent,  ///< a reference to something outside the pickle; its one item is the id
};

/// A number, or a reference into a heap.
struct item {
  kind type = kind::none;
  std::int64_t bits = 0;

  [[nodiscard]] bool is_container() const { return type >= kind::tuple; }
};

struct node {
  /// A dict has key, value, key, value. A call has its function, its tuple of arguments, and the slots below.
  std::vector<item> items;

  static constexpr std::size_t function = 0, arguments = 1, state = 2, added_pairs = 3, added_items = 4;
};

struct stored_bytes {
  location where;
  std::uint64_t bytes = 0;
};

/// Owns the objects of a pickle. They may refer to each other in cycles.
/// Every view gives an empty result for an item of another kind, so that callers need no checks of their own.
class heap {
 public:
  item make_text(kind type, std::string_view content);
  item make_node(kind type, std::vector<item> items);
  /// Bytes that stay in their file. Their `text` is empty.
  item make_stored_bytes(stored_bytes content);
  std::vector<item>& items_for_change(item container);

  /// Of text, bytes or a global.
  [[nodiscard]] std::string_view text(item found) const;
  /// Null unless it was made by `make_stored_bytes`.
  [[nodiscard]] stored_bytes const* stored(item found) const;
  [[nodiscard]] std::span<item const> items(item container) const;
  /// None beyond the end.
  [[nodiscard]] item at(item container, std::size_t index) const;

  /// The global that a call applies.
  [[nodiscard]] std::string_view function_of(item call) const;
  [[nodiscard]] item argument(item call, std::size_t index) const;
  [[nodiscard]] item state_of(item call) const;

  /// The keys and values of a dict, or of a call that made one, such as an OrderedDict.
  [[nodiscard]] std::span<item const> pairs(item mapping) const;
  /// The items of a list or tuple, or of a call that made one, such as a torch.Size.
  [[nodiscard]] std::span<item const> sequence(item found) const;
  [[nodiscard]] item get(item mapping, std::string_view key) const;
  /// From an object's `__dict__` or slots.
  [[nodiscard]] item attribute(item object, std::string_view name) const;
  /// The same, from the state that an object is built with.
  [[nodiscard]] item in_state(item state, std::string_view name) const;

  /// Throws unless it is an integer of zero or more; `what` names it.
  [[nodiscard]] static std::uint64_t count(item found, std::string_view what);
  [[nodiscard]] shape counts(item found, std::string_view what) const;

  [[nodiscard]] std::size_t nodes() const { return nodes_.size(); }

  /// Every global that the pickles named.
  std::set<std::string, std::less<>> globals;

 private:
  void require_room() const;

  std::deque<std::string> texts_;
  std::map<std::int64_t, stored_bytes> stored_;
  std::deque<node> nodes_;
};

}  // namespace gpudiff::pickle
