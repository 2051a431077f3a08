#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

struct tensor_pair {
  tensor const* a;
  tensor const* b;

  [[nodiscard]] bool same_shape() const { return a->dims == b->dims; }
  [[nodiscard]] bool same_type() const { return a->type_name() == b->type_name(); }
};

/// Each list is in natural order.
struct pairing {
  std::vector<tensor_pair> pairs;
  std::vector<tensor const*> only_in_a;
  std::vector<tensor const*> only_in_b;
};

/// Pairs equal names. Both lists must be in natural order.
pairing pair_by_name(std::span<tensor const* const> a, std::span<tensor const* const> b);

std::vector<std::string> names_of(std::span<tensor const* const> tensors);

}  // namespace gpudiff
