#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

// The small files that a loader needs beside a model's weights: its config, tokenizer, code and licence.
namespace gpudiff {

struct side_file {
  /// Relative to the model's folder.
  std::string name;
  location where;
  std::uint64_t bytes;
  file_readers readers{};

  [[nodiscard]] std::string content() const { return where.read(0, bytes); }
  /// For parsing. These two throw if it is past the limit of a header.
  [[nodiscard]] std::string small_content() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string digest() const { return to_hex(hash_of(where, bytes)); }
};

side_file side_file_of(std::string name, std::string content, file_readers const& readers = {});
side_file const* find_side_file(std::span<side_file const> files, std::string_view name);

struct folder_entry {
  std::string name;
  std::string path;
  file_readers readers{};
  /// Why it cannot be copied, if it cannot.
  std::string problem{};
};

/// Whether a model does not load without a file of this name, or loads as another: its settings, tokenizer and code.
bool is_needed_by_loader(std::string const& name);

struct side_listing {
  std::vector<folder_entry> wanted;
  /// Weights, training state, hidden files and other folders.
  std::vector<folder_entry> others;
  /// The folder could not be listed, so it was asked for the usual configs and tokenizers.
  bool has_usual_names_only = false;
};

/// Of the checkpoint at `path`. A file of any name has none, and neither has one in a folder without a config.
side_listing list_side_files(store const& files, std::string const& path, part_choice parts);

}  // namespace gpudiff
