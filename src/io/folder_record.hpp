#pragma once

#include <atomic>
#include <optional>
#include <string>

// A folder that gpudiff wrote has a hidden record of its files, written last, so that a rerun knows what it may
// replace.
namespace gpudiff {

constexpr char const* folder_record_name = ".gpudiff-folder.json";

/// The record of the files that are in the folder now.
std::string record_of_folder(std::string const& folder, std::atomic<bool> const& stop);

/// A file in the folder that gpudiff did not write, or that has changed since.
std::optional<std::string> foreign_file_in(std::string const& folder);

}  // namespace gpudiff
