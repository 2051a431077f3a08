#pragma once

#include <cstdint>

namespace gpudiff {

/// Elements in a caller's memory, on the host or on a GPU. It is copied to the device as is.
struct memory_view {
  static constexpr std::int32_t on_host = -1;
  static constexpr std::uint32_t most_axes = 8;
  struct axis {
    std::uint64_t size;
    /// In bytes. It may be zero or negative.
    std::int64_t step;
  };

  /// Of its first element.
  std::uint64_t address = 0;
  std::int32_t card = on_host;
  std::uint16_t element_bytes = 1;
  /// Zero if the elements lie in a row.
  std::uint16_t rank = 0;
  /// The innermost first.
  axis axes[most_axes] = {};

  /// Of the element at this place in row-major order.
  [[nodiscard]] constexpr std::uint64_t address_of(std::uint64_t index) const {
    if (rank == 0) return address + index * element_bytes;
    std::uint64_t found = address;
    for (std::uint32_t i = 0; i < rank; ++i) {
      found += index % axes[i].size * static_cast<std::uint64_t>(axes[i].step);
      index /= axes[i].size;
    }
    return found;
  }
};

}  // namespace gpudiff
