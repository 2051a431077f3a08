#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff::dcp {

/// `.metadata`, or else each rank's `__<rank>.metadata`, among a folder's names. Empty if it is no DCP folder.
std::vector<std::string> metadata_files(std::vector<std::string> const& names);

using file_opener = std::function<std::shared_ptr<input_file const>(std::string const& name)>;

/// Reads a torch.distributed.checkpoint folder that has these names, putting each tensor together from its ranks'
/// chunks. `root` selects a part as it does in a torch file.
checkpoint read(std::vector<std::string> const& names, file_opener const& open_file, std::string const& root,
                bool list_checksums);

}  // namespace gpudiff::dcp
