#pragma once

#include "engine/measure.hpp"

namespace gpudiff {

/// A tile's CRC-32 and size, in the form of a host kernel's result.
hash128 checksum_of_tile(byte_view bytes);
/// The CRC-32 of what `before` is of, followed by that tile.
std::uint32_t checksum_with(std::uint32_t before, hash128 const& tile);

/// The CRC-32 of a tensor's bytes, as ZIP files store it.
class checksum_measure final : public measure {
 public:
  using measure::measure;

  [[nodiscard]] tile_request request() const override { return {.host_kernel = checksum_of_tile}; }
  void fold(tile_result const& tile) override { found = checksum_with(found, tile.of_host_kernel); }

  std::uint32_t found = 0;
};

}  // namespace gpudiff
