#pragma once

#include <array>

#include "weights/packed_matrix.hpp"

// Ways to read a weight's scales, zero points and levels. Nothing is read until the reader is called.
namespace gpudiff::weights {

/// The elements of a tensor that has one value to a word.
number_reader numbers_of(tensor stored);

/// `numbers`, each multiplied or divided by a value of `factors`. Each of those covers `run` consecutive numbers.
number_reader times(number_reader numbers, number_reader factors, std::uint64_t run);
number_reader over(number_reader numbers, number_reader divisors, std::uint64_t run);

number_reader constant(float number);

/// The levels of 4-bit floats.
number_reader e2m1_levels();

/// Where each of eight consecutive fields is stored, if not in order.
using field_order = std::array<std::uint32_t, 8>;
inline constexpr field_order in_order{0, 1, 2, 3, 4, 5, 6, 7};

/// The grid [rows, groups] from `words` of shape [groups, any], in which each group is a stream of fields, one for each
/// row. `added` is added to each, and wraps at the field's width.
number_reader fields_by_group(tensor words, std::uint32_t bits, std::uint32_t added = 0, field_order order = in_order);

}  // namespace gpudiff::weights
