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

/// Whether `word` is an option whose value is the next argument.
bool takes_next_word(std::string const& word, std::vector<option_spec> const& options);

/// An option may be spelled in any letter case, with `-` or `_`. An unknown one is an error.
parsed_arguments parse_arguments(std::vector<std::string> const& arguments, std::vector<option_spec> const& options);

}  // namespace gpudiff
