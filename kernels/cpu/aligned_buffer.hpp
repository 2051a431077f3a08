#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Grows on demand and starts on a cache line.
class aligned_buffer {
 public:
  std::span<std::byte> at_least(std::size_t bytes) {
    if (bytes > lines_.size() * sizeof(line)) lines_.resize(bytes / sizeof(line) + 1);
    return std::as_writable_bytes(std::span{lines_});
  }

 private:
  struct alignas(operand_alignment) line {
    std::array<std::byte, operand_alignment> bytes;
  };
  std::vector<line> lines_;
};

/// Room for a tile.
inline float* floats_in(aligned_buffer& buffer) {
  return reinterpret_cast<float*>(buffer.at_least(tile_elements * sizeof(float)).data());
}

}  // namespace gpudiff::kernels
