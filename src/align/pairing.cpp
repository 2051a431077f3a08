#include "align/pairing.hpp"

#include "core/text.hpp"

namespace gpudiff {

pairing pair_by_name(std::span<tensor const* const> a, std::span<tensor const* const> b) {
  pairing result;
  std::size_t i = 0;
  std::size_t j = 0;
  while (i < a.size() || j < b.size()) {
    if (i < a.size() && j < b.size() && a[i]->name == b[j]->name) {
      result.pairs.push_back({a[i++], b[j++]});
    } else if (j == b.size() || (i < a.size() && natural_less(a[i]->name, b[j]->name))) {
      result.only_in_a.push_back(a[i++]);
    } else {
      result.only_in_b.push_back(b[j++]);
    }
  }
  return result;
}

std::vector<std::string> names_of(std::span<tensor const* const> tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (tensor const* entry : tensors) names.push_back(entry->name);
  return names;
}

}  // namespace gpudiff
