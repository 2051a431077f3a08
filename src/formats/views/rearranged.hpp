#pragma once

#include <vector>

#include "core/memory_view.hpp"
#include "core/shape.hpp"
#include "formats/source.hpp"

namespace gpudiff {

/// A box of a larger tensor, with its own row-major bytes.
struct tensor_box {
  shape corner;
  shape dims;
  location where;
};

/// The row-major bytes of a tensor that is stored as chunks. A gap or an overlap among them is an error.
location assembled(shape const& dims, std::uint32_t element_bytes, std::vector<tensor_box> chunks);

/// Reverses each word of `word_bytes`, for big-endian data.
location byte_swapped(location const& inner, std::uint32_t word_bytes);

/// Flips the top bit of the last byte of each `period_bytes`: the sign of every float, or of every imaginary part.
location sign_flipped(location const& inner, std::uint32_t period_bytes);

/// Whether these strides, in elements, are row-major order, so that no gathering is needed.
bool is_row_major(shape const& dims, shape const& strides);

std::vector<std::int64_t> steps_in_bytes(shape const& strides, std::uint32_t element_bytes);

/// The innermost first, without axes of one, and with neighbours joined where they step as one.
std::vector<memory_view::axis> joined_axes(shape const& dims, std::vector<std::int64_t> const& steps);

/// The elements from a non-empty view's first to its last. Throws on overflow.
std::uint64_t span_of_view(shape const& dims, shape const& strides);

/// The row-major bytes of a view whose first element is at `first`, which should allow random access.
location strided(location const& first, std::uint32_t element_bytes, shape const& dims, shape const& strides);

/// Matrices of one shape that are stored column by column.
struct column_major {
  /// The first element of each.
  std::vector<location> matrices;
  std::uint32_t element_bytes;
  std::uint64_t rows, columns;
  /// The bytes from one column to the next.
  std::uint64_t column_step;
};

/// Their row-major bytes, for matrices with such long rows that gathering a few at a time would read the whole storage
/// again and again. They are turned once, into a file in TMPDIR that lasts until they have been read. `gathered` gives
/// the same bytes, and serves small reads and machines without that room.
location transposed_on_disk(column_major stored, location gathered);

}  // namespace gpudiff
