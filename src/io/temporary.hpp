#pragma once

#include <span>
#include <string>

#include "io/descriptor.hpp"

// Outputs are made under hidden names beside their targets. A lock tells a live run's from a killed one's.
namespace gpudiff {

struct temporary_file {
  std::string name;
  /// Holds the lock.
  descriptor file;
};

/// Creates missing folders.
temporary_file create_temporary(std::string const& target);

/// Two folders go with a temporary file and its lock: one that is to become the target, and the target's predecessor
/// while it is out of the way.
inline std::string new_folder_of(std::string const& temporary) { return temporary + ".new"; }
inline std::string old_folder_of(std::string const& temporary) { return temporary + ".old"; }

/// Removes the file and its folders. A predecessor whose place is still empty goes back there.
void remove_temporary(std::string const& temporary, std::string const& target);

/// Removes what killed processes left for these targets.
void remove_temporary_files(std::span<std::string const> targets);

/// Makes a rename durable. Some file systems cannot sync a folder; its files are whole either way.
void sync_folder(std::string const& folder);

}  // namespace gpudiff
