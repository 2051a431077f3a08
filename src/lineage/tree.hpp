#pragma once

#include "lineage/descent.hpp"

namespace gpudiff::lineage {

/// A model's line in the drawing of its family.
struct tree_line {
  std::size_t model;
  std::size_t depth = 0;
  /// The edge that it hangs by. Null for a family's first line.
  edge const* link = nullptr;
  /// The branches to draw before its name.
  std::string branches{};
};

/// Each family from a model that is not known to come from another. A merge hangs under its heaviest parent.
std::vector<tree_line> lay_out_tree(descent const& found);

}  // namespace gpudiff::lineage
