#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"
#include "formats/pickle/heap.hpp"

namespace gpudiff::torch {

struct named_item {
  std::string name;
  pickle::item content;
  /// The way to it leads through an object that is neither a container nor a module.
  bool is_in_object = false;
};

/// Finds the tensors in a pickle's containers, modules and objects, without visiting a shared container twice to count
/// them.
class flattener {
 public:
  explicit flattener(pickle::heap const& objects);

  /// What lies directly in a dict, list or tuple, in a module's state dict, or in an object's fields.
  [[nodiscard]] std::vector<named_item> children(pickle::item parent) const;
  [[nodiscard]] bool is_module(pickle::item found) const;
  /// A dict, or a wrapper of one such as a UserDict, that is not empty.
  [[nodiscard]] bool is_filled_mapping(pickle::item found) const;
  /// Those of a module that its state dict leaves out.
  [[nodiscard]] std::vector<named_item> transient_buffers(pickle::item found) const;
  bool holds_tensors(pickle::item found);

  /// Every tensor below `root`, named by the keys that lead to it, joined with dots.
  std::vector<named_item> tensors_below(pickle::item root);

 private:
  struct tally {
    enum class progress : std::uint8_t { unseen, open, open_and_reentered, done };
    progress state = progress::unseen;
    std::uint32_t tensors = 0;
    /// When it was done. A child that was done after its parent is a reference back up.
    std::uint32_t order = 0;
  };

  [[nodiscard]] bool is_object(pickle::item found) const;
  std::uint32_t count_tensors(pickle::item found, std::size_t depth, bool is_in_object);
  void collect(named_item const& found, std::size_t depth, std::vector<named_item>& out);

  pickle::heap const& objects_;
  std::vector<tally> tallies_;
  std::uint32_t done_ = 0;
  std::uint64_t name_bytes_ = 0;
};

/// The keys of a dict as text, with their values.
std::vector<named_item> entries_of(pickle::heap const& objects, pickle::item mapping);

/// A number, flag or string, also as a NumPy scalar. Null for anything else.
value scalar_value(pickle::heap const& objects, pickle::item found);

}  // namespace gpudiff::torch
