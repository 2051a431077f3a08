#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"

// Made from the declarations when gpudiff is built, so that they cannot fall behind.
namespace gpudiff {

std::string man_page(std::vector<command> const& commands);
std::string bash_completion(std::vector<command> const& commands);

}  // namespace gpudiff
