#pragma once

#include <string>
#include <vector>

#include "io/store.hpp"

// Tells the files that hold tensors from the rest of what a trainer writes.
namespace gpudiff {

enum class file_content {
  other,    ///< text, images, logs
  tensors,  ///< by its first bytes or, since those may be damaged, by its name
  foreign,  ///< may hold tensors, in a format that gpudiff does not read
};

file_content content_of(store const& files, std::string const& path);

/// A file or folder of optimizer state, such as optimizer.pt, opt000100.pt or 100_optim.pth.
bool is_optimizer_file(std::string const& name);

/// Every file of a checkpoint, readable or not. A folder that vanishes meanwhile has none.
std::vector<std::string> files_under(store const& files, std::string const& path);

/// `path` if it is a file; for a folder, the weights and indexes below it. A folder that cannot be listed has none.
std::vector<std::string> checkpoint_files_under(store const& files, std::string const& path);

}  // namespace gpudiff
