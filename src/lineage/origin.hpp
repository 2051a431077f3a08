#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::lineage {

/// A model that another says it was made from.
struct named_base {
  std::string name;
  /// Where that is written, such as "README.md's base_model".
  std::string place;
};

/// What a model's own files say of where it came from.
struct origin {
  std::vector<named_base> bases{};
  /// The training step at which it was saved.
  std::optional<double> step{};
  /// What `gpudiff merge` recorded, or null.
  value merge{};
};

/// A file that cannot be read says nothing.
origin read_origin(store const& files, std::string const& path, std::shared_ptr<checkpoint const> const& shared);

/// Whether a record's name, which may be a path on another machine or an id on the hub, means the model at `path`.
bool is_named_by(std::string const& path, std::string const& name);

/// Whether two models are saves of one run, and `earlier` has the lower step.
bool is_earlier_save(std::string const& earlier_path, origin const& earlier, std::string const& later_path,
                     origin const& later);

}  // namespace gpudiff::lineage
