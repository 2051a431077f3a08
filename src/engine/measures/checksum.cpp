#include "engine/measures/checksum.hpp"

#include <zlib.h>
#include <bit>

namespace gpudiff {

hash128 checksum_of_tile(byte_view bytes) {
  return std::bit_cast<hash128>(std::array<std::uint64_t, 2>{
      crc32_z(0, reinterpret_cast<Bytef const*>(bytes.data()), bytes.size()), bytes.size()});
}

std::uint32_t checksum_with(std::uint32_t before, hash128 const& tile) {
  auto const [crc, bytes] = std::bit_cast<std::array<std::uint64_t, 2>>(tile);
  return static_cast<std::uint32_t>(crc32_combine(before, crc, static_cast<z_off_t>(bytes)));
}

}  // namespace gpudiff
