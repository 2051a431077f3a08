#pragma once

#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"

// The kernels one element at a time, for every type and value. They take the tiles that the vector kernels decline.
namespace gpudiff::kernels {

moments_partial scalar_moments(elements a, u32 count);
pair_partial scalar_pair_sums(segment const& work, elements a, elements b);
sigmoid_partial scalar_sigmoid_sum(elements a, u32 count);
loss_partial scalar_transform(segment const& work, elements a, elements b, u8* out);
void scalar_count_digits(elements a, u32 count, digit_query const& query, u32* bins);

/// Decodes a block type, or one of at most 16 bits, to F32. May write up to seven values past `count`.
void scalar_widen(operand const& source, u8 const* data, u32 count, float* out);

void sort_patterns(elements a, u32 count, u8* out);

}  // namespace gpudiff::kernels
