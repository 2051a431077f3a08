#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace gpudiff {

/// An op, or one of the commands that work on manifests and machines.
struct command {
  std::string name;  ///< empty for running a manifest
  std::string usage;
  std::string summary;
  std::vector<option_spec> options;
  /// Returns the exit status.
  std::function<int(parsed_arguments const&, console&)> run;
};

std::vector<command> all_commands();

}  // namespace gpudiff
