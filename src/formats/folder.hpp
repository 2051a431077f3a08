#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/store.hpp"

namespace gpudiff {

/// A file or index to open, and what to put before its tensors' names.
struct checkpoint_part {
  std::string prefix;
  std::string path;
};

/// What stands for the checkpoint at `path`: the file itself, a folder's weights, or those of each part of a diffusers
/// pipeline. Throws for a folder without weights, and lists the candidates for one with several.
std::vector<checkpoint_part> parts_of_checkpoint(store const& files, std::string const& path);

bool has_checkpoint_extension(std::string_view name);
/// optimizer.pt, rng_state.pth and the like.
bool is_training_state(std::string const& name);
/// An index, a whole file, or the first part of a split GGUF model.
bool could_be_weights(std::string const& name);
/// Whether a folder with these names is a checkpoint by convention.
bool has_conventional_weights(std::vector<std::string> const& all);

/// The last part of `path`, less a checkpoint's extension. Other dots stay, as in "Qwen2.5-7B".
std::string checkpoint_stem(std::string_view path);

}  // namespace gpudiff
