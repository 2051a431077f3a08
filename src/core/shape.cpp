#include "core/shape.hpp"

#include <algorithm>
#include "core/error.hpp"
#include "core/ranges.hpp"

namespace gpudiff {

std::uint64_t checked_add(std::uint64_t a, std::uint64_t b) {
  std::uint64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(errc::corrupt_file, "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail(errc::corrupt_file, "the size {} x {} overflows 64 bits", a, b);
  return product;
}

std::uint64_t count_past_overflow(shape const& dims) {
  if (contains(dims, 0U)) return 0;
  std::uint64_t count = 1;
  for (std::uint64_t const size : dims) count = checked_multiply(count, size);
  return count;
}

shape row_major_strides(shape const& dims) {
  shape strides(dims.size());
  std::uint64_t step = 1;
  for (std::size_t i = dims.size(); i-- > 0; step *= std::max<std::uint64_t>(dims[i], 1)) strides[i] = step;
  return strides;
}

std::uint64_t byte_size(dtype type, shape const& dims) {
  dtype_traits const& traits = traits_of(type);
  std::uint64_t const count = element_count(dims);
  if (count % traits.block_values != 0) {
    fail(errc::corrupt_file, "shape {} is not a whole number of {} blocks of {} values", shape_text(dims), traits.name,
         traits.block_values);
  }
  return checked_multiply(count / traits.block_values, traits.block_bytes);
}

std::string shape_text(shape const& dims) {
  std::string text = "[";
  for (std::uint64_t const size : dims) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text + "]";
}

shape index_at(shape const& dims, std::uint64_t position) {
  shape index(dims.size());
  for (std::size_t axis = index.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  return index;
}

}  // namespace gpudiff
