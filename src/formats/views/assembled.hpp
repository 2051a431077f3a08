#pragma once

#include <vector>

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

}  // namespace gpudiff
