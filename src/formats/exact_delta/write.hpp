#pragma once

#include <optional>
#include <span>

#include "formats/checkpoint.hpp"

// What an exact delta holds besides its frames: the header before them, and the index and side files after them.
namespace gpudiff::exact {

struct indexed_tensor {
  tensor_header const* tuned;
  /// The name of the tensor that predicts it, if one does.
  std::optional<std::string> base;
  std::vector<std::uint32_t> frame_sizes;
};

/// One of the tuned model's side files.
struct indexed_file {
  std::string name;
  std::string hash;
  /// A zstd frame of its content. Empty if the base has the same file.
  std::string packed;
  file_readers readers{};
};

std::string packed_index(std::span<indexed_tensor const> tensors, object const& tuned_metadata,
                         std::span<indexed_file const> files);

/// The file's first bytes. Their length depends on the metadata and `file_bytes` alone, so they can be written last.
std::string header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes,
                   std::uint64_t file_bytes);

}  // namespace gpudiff::exact
