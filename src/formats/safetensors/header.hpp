#pragma once

#include <optional>
#include <string_view>

#include "formats/checkpoint.hpp"

// Turns a header's text into an index. `data` is where the tensors' bytes begin.
namespace gpudiff {

struct header_entry {
  std::string_view name;
  dtype type = dtype::f32;
  shape dims;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// In natural order, with no overlap and no gap.
struct checked_index {
  checkpoint index;
  /// Of the last tensor's bytes.
  std::uint64_t end = 0;
  bool has_unplaced = false;  ///< empty tensors whose offsets are not checked yet
};

void require_bytes_of_shape(header_entry const& entry);
object read_metadata(value const& entry);

/// Reads any JSON, or says where its fault is.
checked_index index_of_any_header(std::string_view header, location const& data);

/// Reads a header that is spelled exactly as the safetensors library writes it, several times as fast. Nothing if it is
/// spelled otherwise, or is wrong.
std::optional<checked_index> index_of_plain_header(std::string_view header, location const& data);

}  // namespace gpudiff
