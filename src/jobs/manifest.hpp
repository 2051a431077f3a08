#pragma once

#include <string>
#include <vector>

#include "ops/framework/op.hpp"

namespace gpudiff {

/// A job as the manifest has it: checked, with its globs still in place.
struct manifest_entry {
  std::size_t number;  ///< its place among the jobs, from 0
  std::string id;      ///< empty if none was given
  job task;
};

struct manifest {
  /// The file it was read from; empty for text from elsewhere.
  std::string path;
  /// What its paths are relative to.
  std::string folder;
  /// The folder for reports, resolved.
  std::string out;
  /// Where its inputs are found.
  std::shared_ptr<store const> files;
  std::vector<manifest_entry> entries;
  /// Further files to write the summary to.
  std::vector<std::string> summaries;
};

/// "jobs[2]".
std::string place_of(std::size_t entry);

/// Reads a manifest as people save them. Paths are relative to `folder`. `overrides` win over its `defaults`.
manifest parse_manifest(std::string_view bytes, std::string const& folder, std::shared_ptr<store const> const& files,
                        object const& overrides = {});

/// `-` is standard input.
manifest read_manifest(std::string const& path, std::shared_ptr<store const> const& files,
                       object const& overrides = {});

}  // namespace gpudiff
