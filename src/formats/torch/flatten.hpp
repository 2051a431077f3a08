#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"
#include "formats/pickle/heap.hpp"

namespace gpudiff::torch {

struct named_item {
  std::string name;
  pickle::item content;
};

/// Finds the tensors in a pickle's containers and modules, without visiting a shared container twice to count them.
class flattener {
 public:
  explicit flattener(pickle::heap const& objects);

  /// What lies directly in a dict, list or tuple, or in a module's state dict.
  [[nodiscard]] std::vector<named_item> children(pickle::item parent) const;
  [[nodiscard]] bool is_module(pickle::item found) const;
  bool holds_tensors(pickle::item found);

  /// Every tensor below `root`, named by the keys that lead to it, joined with dots.
  std::vector<named_item> tensors_below(pickle::item root);

 private:
  struct tally {
    enum class progress : std::uint8_t { unseen, open, open_and_reentered, done };
    progress state = progress::unseen;
    std::uint32_t tensors = 0;
  };

  std::uint32_t count_tensors(pickle::item found, std::size_t depth);
  void collect(pickle::item found, std::string const& name, std::size_t depth, std::vector<named_item>& out);

  pickle::heap const& objects_;
  std::vector<tally> tallies_;
  std::uint64_t name_bytes_ = 0;
};

/// A number, flag or string, also as a NumPy scalar. Null for anything else.
value scalar_value(pickle::heap const& objects, pickle::item found);

}  // namespace gpudiff::torch
