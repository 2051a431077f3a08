#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/source.hpp"

// The small files that a loader needs beside a model's weights: its config, tokenizer, code and licence.
namespace gpudiff {

constexpr std::uint64_t largest_side_file = 100'000'000;

struct side_file {
  /// Relative to the model's folder.
  std::string name;
  location where;
  std::uint64_t bytes;

  [[nodiscard]] std::string content() const { return where.read(0, bytes); }
};

side_file side_file_of(std::string name, std::string content);
side_file const* find_side_file(std::span<side_file const> files, std::string_view name);

struct folder_entry {
  std::string name;
  std::string path;
};

struct side_listing {
  std::vector<folder_entry> wanted;
  /// Weights, training state, large files and other folders. Hidden files are in neither list.
  std::vector<folder_entry> others;
};

/// Of the checkpoint at `path`. A file of any name has none, and neither has one in a folder without a config.
side_listing list_side_files(store const& files, std::string const& path);

}  // namespace gpudiff
