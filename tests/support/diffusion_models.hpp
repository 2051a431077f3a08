#pragma once

#include "catalog/catalog.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Adds a component's keys to an index without data. A LoRA gets rank 4.
inline void add_component(checkpoint& index, std::string const& name, bool prefixed = true) {
  component const& kind = *builtin_catalog()->find(name);
  for (table_key const& key : kind.keys) {
    shape dims;
    for (std::int64_t const size : key.dims) dims.push_back(size < 0 ? 4 : size);
    index.tensors.push_back({{(prefixed ? kind.prefix : "") + key.name, dtype::f32, dims}, {}});
  }
  sort_tensors(index);
}

inline checkpoint model_of(std::vector<std::string> const& components, std::vector<tensor_header> const& others = {}) {
  checkpoint index;
  for (tensor_header const& header : others) index.tensors.push_back({header, {}});
  for (std::string const& name : components) add_component(index, name);
  sort_tensors(index);
  return index;
}

}  // namespace gpudiff
