#pragma once

#include <memory>
#include <string>

#include "formats/checkpoint.hpp"
#include "io/local_store.hpp"

namespace gpudiff {

struct open_options {
  std::shared_ptr<store const> files = local_store();
  /// The part of a torch file or DCP folder to read. Other formats have no parts and ignore it.
  std::string root{};
  bool list_checksums = false;
};

/// Reads and validates the headers of a file, an index or a folder in any format. Errors start with the file's path.
checkpoint open_checkpoint(std::string const& path, open_options const& options = {});

}  // namespace gpudiff
