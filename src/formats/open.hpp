#pragma once

#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Reads and validates the headers of a file, an index or a folder in any format. Errors start with the file's path.
checkpoint open_checkpoint(std::string const& path, open_options const& options = {});

}  // namespace gpudiff
