#pragma once

#include <cstdint>

// The constants of PKWARE's ZIP specification that the reader and the writer share.
namespace gpudiff::zip {

constexpr std::uint32_t local_signature = 0x04034B50;
constexpr std::uint32_t central_signature = 0x02014B50;
constexpr std::uint32_t end_signature = 0x06054B50;
constexpr std::uint32_t end64_signature = 0x06064B50;
constexpr std::uint32_t locator_signature = 0x07064B50;

constexpr std::uint32_t local_bytes = 30;
constexpr std::uint32_t central_bytes = 46;
constexpr std::uint32_t end_bytes = 22;
constexpr std::uint32_t end64_bytes = 56;
constexpr std::uint32_t locator_bytes = 20;

constexpr std::uint16_t zip64_field = 0x0001;
/// A 32-bit field with this value is given in the ZIP64 field instead.
constexpr std::uint32_t saturated = 0xFFFFFFFF;

constexpr std::uint16_t stored = 0;
constexpr std::uint16_t deflated = 8;

}  // namespace gpudiff::zip
