#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// A JSON file as Python writes it, which may hold NaN and Infinity: those become text. Errors start with its path.
value read_python_json(input_file const& file);

/// Adds the config.json and the quantization settings that lie in `folder`. One that is no JSON is a warning.
void read_settings(store const& files, std::string const& folder, std::string const& prefix, checkpoint& index);

}  // namespace gpudiff
