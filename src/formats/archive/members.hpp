#pragma once

#include <functional>

#include "formats/views/spilled.hpp"
#include "formats/zip/read.hpp"

namespace gpudiff::archive {

/// A regular file in an archive.
struct member {
  std::string name;
  std::uint64_t size;
  /// Its bytes may be sequential.
  std::function<location()> open;
};

std::vector<member> members_of_zip(std::shared_ptr<zip::archive const> const& records);
std::vector<member> members_of_tar(location const& file, std::uint64_t size);
/// The whole archive is unpacked into TMPDIR, since a gzip stream cannot be entered in the middle.
std::vector<member> members_of_gzipped_tar(location const& file, std::uint64_t size);

}  // namespace gpudiff::archive
