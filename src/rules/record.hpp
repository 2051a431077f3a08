#pragma once

#include <string>
#include <vector>

#include "core/file_format.hpp"
#include "core/value.hpp"
#include "rules/rules.hpp"

namespace gpudiff::audit {

/// All that is known of one audited checkpoint. As JSON it is what a nightly run keeps.
struct record {
  checkpoint_figures figures;
  steps moves{};
  std::vector<finding> findings{};
  /// Empty if it could not be opened.
  std::optional<file_format> format{};
  /// The state of its files and gpudiff's version, and the checkpoint before it: a verdict holds while they do.
  std::string stamp{};
  std::string previous{};

  [[nodiscard]] bool is_good() const;
};

value to_value(record const& entry);

/// Throws for a format that this version does not know.
record record_from(value const& stored);

}  // namespace gpudiff::audit
