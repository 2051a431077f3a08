#pragma once

#include <optional>
#include <span>

#include "formats/checkpoint.hpp"

// What an exact delta holds besides its frames: the header before them and the index after them.
namespace gpudiff::exact {

struct indexed_tensor {
  tensor_header const* tuned;
  /// The name of the tensor that predicts it, if one does.
  std::optional<std::string> base;
  std::vector<std::uint32_t> frame_sizes;
};

std::string packed_index(std::span<indexed_tensor const> tensors, object const& tuned_metadata);

/// The file's first bytes. Their length depends on the metadata alone, so they can be written last.
std::string header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes);

}  // namespace gpudiff::exact
