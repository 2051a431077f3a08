#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace gpudiff {

/// Row-major sizes. No dimensions means one element.
using shape = std::vector<std::uint64_t>;

/// Sums and products of numbers from a file. They throw on overflow.
std::uint64_t checked_add(std::uint64_t a, std::uint64_t b);
std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b);

/// Zero if a size is, and else it throws.
std::uint64_t count_past_overflow(shape const& dims);

inline std::uint64_t element_count(shape const& dims) {
  std::uint64_t count = 1;
  bool overflows = false;
  for (std::uint64_t const size : dims) overflows |= __builtin_mul_overflow(count, size, &count);
  return overflows ? count_past_overflow(dims) : count;
}

/// In elements.
shape row_major_strides(shape const& dims);

/// Throws if the size overflows or is not a whole number of blocks.
std::uint64_t byte_size(dtype type, shape const& dims);

/// "[2, 3]".
std::string shape_text(shape const& dims);

constexpr std::uint64_t divide_up(std::uint64_t amount, std::uint64_t unit) {
  return amount / unit + (amount % unit != 0 ? 1 : 0);
}
constexpr std::uint64_t round_up(std::uint64_t amount, std::uint64_t unit) { return divide_up(amount, unit) * unit; }

/// The index along each axis of the element at a position.
shape index_at(shape const& dims, std::uint64_t position);

}  // namespace gpudiff
