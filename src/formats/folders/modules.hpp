#pragma once

#include <string>
#include <vector>
#include "io/store.hpp"

namespace gpudiff {

inline constexpr char const* modules_index = "modules.json";

/// A module of a sentence-transformers model.
struct module_folder {
  /// Relative to the model's folder, and empty for that folder itself.
  std::string path;
  /// False for a pooling, and for a kind that gpudiff does not know.
  bool needs_weights;
};

/// Those that the modules.json in `folder` lists, and those inside a router.
std::vector<module_folder> read_modules(store const& files, std::string const& folder);

}  // namespace gpudiff
