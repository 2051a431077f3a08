#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"
#include "formats/folders/side_files.hpp"

// Which tensors go into which files of a folder that transformers, diffusers or PEFT will load.
namespace gpudiff {

/// A model with a config of its own: the whole, a part of a pipeline, or a sentence-transformers module.
struct folder_part {
  /// Empty, or as "unet/". Its tensors' names lose as many bytes.
  std::string folder;
  std::vector<std::size_t> tensors{};
};

/// In natural order. One part, unless the side files have an index of parts and names start with its folders.
std::vector<folder_part> parts_of_folder(std::span<tensor_header const> tensors, std::span<side_file const> side_files);

struct shard_plan {
  std::string name;
  std::vector<std::size_t> tensors;
  std::size_t prefix_bytes = 0;
};

struct folder_layout {
  /// The first has the model's metadata.
  std::vector<shard_plan> shards{};
  /// With the indexes.
  std::vector<side_file> side_files{};
};

struct sharding {
  /// Of a file. Only a tensor that is larger by itself makes one exceed it.
  std::uint64_t most_bytes;
  std::uint64_t metadata_bytes;
  /// Tensors with the same answer share a file.
  std::function<std::string(std::string const& name)> group_of;
};

/// `own_stem` names the files of weights, if it is not empty. Else the configs beside them decide.
folder_layout lay_out_folder(std::span<tensor_header const> tensors, std::span<folder_part const> parts,
                             std::vector<side_file> side_files, sharding const& rule, std::string const& own_stem = {});

}  // namespace gpudiff
