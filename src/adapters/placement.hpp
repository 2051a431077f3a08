#pragma once

#include <map>

#include "adapters/adapter.hpp"

namespace gpudiff::adapters {

/// A tensor of a base, as a module.
struct base_module {
  module_path path;
  std::string leaf;
};
/// None if it is no weight or bias.
std::optional<base_module> module_of(std::string const& tensor_name, bool in_pipeline);
bool is_pipeline(checkpoint const& index);
/// Whether it stores its layers as GPT-2 does, by the shape of one.
bool has_transposed_layers(checkpoint const& index);

/// Some rows of an update, and where they go in a base's tensor.
struct placement {
  module_update const* module;
  std::uint64_t first_in_module;
  std::uint64_t first_in_base;
  std::uint64_t rows;
};

struct placed_adapter {
  std::map<tensor const*, std::vector<placement>> by_tensor;
  /// The modules that the base lacks.
  std::vector<std::string> missing;
};

/// Throws if a module's shape is not its tensor's, or its name fits several.
placed_adapter place_adapter(adapter const& updates, checkpoint const& base);

}  // namespace gpudiff::adapters
