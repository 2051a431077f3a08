#pragma once

#include <cstdlib>
#include <string>

namespace gpudiff {

/// For the tests that run on a GPU: a binary that was carried to one finds the tree elsewhere.
inline std::string source_tree() {
  char const* const moved = std::getenv("GPUDIFF_SOURCE_DIR");
  return moved != nullptr ? moved : GPUDIFF_SOURCE_DIR;
}

}  // namespace gpudiff
