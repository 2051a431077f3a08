#pragma once

#include "weights/numbers.hpp"

// Views that bring codes and scales into the row-major order of their weight. They move bits and decode nothing.
namespace gpudiff::weights {

/// The same bytes as another dtype of that size.
tensor viewed_as(tensor stored, dtype type);

/// With its last two axes exchanged.
tensor with_last_axes_swapped(tensor stored);

/// The transposes of matrices of 4-bit codes, which are stored as `words` [..., rows, columns / 8] of 32 bits.
/// Throws unless the rows are a multiple of eight.
location transposed_nibbles(tensor const& words, field_order order);

}  // namespace gpudiff::weights
