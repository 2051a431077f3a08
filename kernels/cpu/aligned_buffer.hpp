#pragma once

#include <memory>
#include <span>

#include "kernels/common/segment.hpp"

namespace gpudiff::kernels {

/// Grows on demand, forgetting its content, and starts on a cache line.
///
/// It aligns within a plain allocation. glibc does not use a freed aligned block again for one of the same size, so
/// thousands of short-lived buffers would each take new memory.
class aligned_buffer {
 public:
  std::span<std::byte> at_least(std::size_t bytes) {
    if (bytes <= aligned_.size()) return aligned_;
    std::size_t const size = (bytes / operand_alignment + 1) * operand_alignment;
    std::size_t room = size + operand_alignment;
    storage_ = std::make_unique<std::byte[]>(room);
    void* start = storage_.get();
    return aligned_ = {static_cast<std::byte*>(std::align(operand_alignment, size, start, room)), size};
  }

 private:
  std::unique_ptr<std::byte[]> storage_;
  std::span<std::byte> aligned_;
};

inline float* floats_in(aligned_buffer& buffer, std::size_t count = tile_elements) {
  return reinterpret_cast<float*>(buffer.at_least(count * sizeof(float)).data());
}

}  // namespace gpudiff::kernels
