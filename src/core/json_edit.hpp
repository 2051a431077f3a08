#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"

// Changes one member of a JSON text and leaves every other byte: 1.0 stays a float, and Python's Infinity a number.
// The text must have passed `parse_python_json`. `path` has the keys from the top; if it leads nowhere, nothing
// changes.
namespace gpudiff {

void replace_member(std::string& text, std::vector<std::string> const& path, value const& content);
void remove_member(std::string& text, std::vector<std::string> const& path);

}  // namespace gpudiff
