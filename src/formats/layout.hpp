#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

struct placed_bytes {
  std::uint64_t offset;
  std::string bytes;
};

/// Where everything goes in an output file. Tensor data is then written in any order, by any thread.
struct file_layout {
  std::vector<std::uint64_t> offsets;  ///< of each tensor's data
  std::vector<placed_bytes> framing;   ///< all other bytes
  std::uint64_t size = 0;
  bool needs_checksums = false;
};

struct file_contents {
  std::span<tensor_header const> tensors;
  object const& metadata;
  /// The CRC-32 of each tensor's data, or empty while they are unknown. They change no offset.
  std::span<std::uint32_t const> checksums;
};

}  // namespace gpudiff
