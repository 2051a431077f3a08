#pragma once

#include <string>
#include <vector>
#include "formats/checkpoint.hpp"

// Files that each rank wrote with torch.save, under names such as model_world_size_8_rank_3.pt.
namespace gpudiff::ranks {

bool has_rank_in_name(std::string const& name);

/// Whether these names differ only in their rank, and are more than one file with a number in its name.
bool are_files_of_ranks(std::vector<std::string> const& names);

/// Reads the file at `path` and those of the other ranks beside it. DTensors and ShardedTensors are joined. Files
/// without any are read side by side, under `rank_0.` and so on.
checkpoint read_per_rank(std::string const& path, open_options const& options);

}  // namespace gpudiff::ranks
