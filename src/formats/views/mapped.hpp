#pragma once

#include "formats/source.hpp"

namespace gpudiff {

/// Reverses each word of `word_bytes`, for big-endian data.
location byte_swapped(location const& inner, std::uint32_t word_bytes);

/// Flips the top bit of the last byte of each `period_bytes`: the sign of every float, or of every imaginary part.
location sign_flipped(location const& inner, std::uint32_t period_bytes);

}  // namespace gpudiff
