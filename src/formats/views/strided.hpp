#pragma once

#include "core/shape.hpp"
#include "formats/source.hpp"

namespace gpudiff {

/// Whether these strides, in elements, are row-major order, so that no gathering is needed.
bool is_row_major(shape const& dims, shape const& strides);

/// The elements from a non-empty view's first to its last. Throws on overflow.
std::uint64_t span_of_view(shape const& dims, shape const& strides);

/// The row-major bytes of a view whose first element is at `first`, which should allow random access.
location strided(location const& first, std::uint32_t element_bytes, shape const& dims, shape const& strides);

}  // namespace gpudiff
