#pragma once

#include <string>
#include <vector>

#include "ops/framework/options.hpp"

namespace gpudiff {

struct parsed_arguments {
  /// Under their names in a manifest, as text.
  object options;
  std::vector<std::string> positional;
  bool help = false;
  bool version = false;
};

/// An option may be spelled with `-` or `_`. An unknown one is an error that suggests the nearest.
parsed_arguments parse_arguments(std::vector<std::string> const& arguments, std::vector<option_spec> const& options);

}  // namespace gpudiff
