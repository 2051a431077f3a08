#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Throws for a shard's name that leads out of its folder.
void require_inside_folder(std::string const& shard);

/// Reads a Hugging Face index such as model.safetensors.index.json. The index decides which shard holds a tensor.
/// `open_shard` gets a path relative to the index, on up to `at_once` threads.
checkpoint read_shard_index(std::string_view text, std::function<checkpoint(std::string const&)> const& open_shard,
                            unsigned at_once = 1);

}  // namespace gpudiff
