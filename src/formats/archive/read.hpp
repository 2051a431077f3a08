#pragma once

#include "formats/archive/members.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff::archive {

/// Reads a checkpoint of one file, whose bytes allow random access.
using member_reader = std::function<checkpoint(location const& file, std::uint64_t size)>;

/// The model in an archive: all its .npy files, or what a loader would take of a folder with these members. If several
/// are models, each one's name goes before its tensors'. `what` names the archive in an error: "ZIP file".
checkpoint read(std::vector<member> members, std::string_view what, member_reader const& read_member);

}  // namespace gpudiff::archive
