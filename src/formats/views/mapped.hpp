#pragma once

#include <functional>

#include "formats/source.hpp"

namespace gpudiff {

/// `inner` with `change` applied to whatever is read. It is always given whole units of `unit_bytes`.
location mapped(location inner, std::uint32_t unit_bytes, std::function<void(byte_span)> change);

/// Reverses each word of `word_bytes`, for big-endian data.
location byte_swapped(location inner, std::uint32_t word_bytes);

/// Flips the top bit of the last byte of each `period_bytes`: the sign of every float, or of every imaginary part.
location sign_flipped(location inner, std::uint32_t period_bytes);

}  // namespace gpudiff
