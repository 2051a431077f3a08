#pragma once

#include <cstddef>
#include <cstdint>

// What a header may ask for, set well above real checkpoints. docs/formats.md lists these.
namespace gpudiff::limits {

constexpr std::uint64_t header_bytes = 400'000'000;
constexpr std::size_t tensors = 4'000'000;
constexpr std::size_t dimensions = 64;

}  // namespace gpudiff::limits
