#pragma once

#include <cstddef>
#include <cstdint>

// What a header may ask for, set well above real checkpoints. docs/formats.md lists these.
namespace gpudiff::limits {

/// Of a safetensors or GGUF header, an index, a ZIP directory or a pickle.
constexpr std::uint64_t header_bytes = 400'000'000;
constexpr std::size_t tensors = 4'000'000;
constexpr std::size_t dimensions = 64;
/// Of containers around a tensor in a pickle, and of arrays in GGUF metadata.
constexpr std::size_t nesting = 64;
/// Of all names that a pickle's containers flatten to, together.
constexpr std::uint64_t name_bytes = 1'000'000'000;
/// Objects in one pickle: a tensor takes about a dozen.
constexpr std::size_t pickle_objects = 64'000'000;
/// What views with zero or overlapping strides may add to the size of their storages, in one file.
constexpr std::uint64_t expanded_bytes = std::uint64_t{64} << 30;

}  // namespace gpudiff::limits
