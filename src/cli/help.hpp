#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"

namespace gpudiff {

/// Lists the commands, then the options of a manifest run.
std::string general_help(std::vector<command> const& commands);

std::string command_help(command const& chosen);

}  // namespace gpudiff
