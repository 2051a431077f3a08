#pragma once

#include <map>

#include "core/value.hpp"
#include "formats/checkpoint.hpp"
#include "formats/pickle/heap.hpp"

// NumPy's arrays and scalars, whose bytes lie inside the pickle.
namespace gpudiff::torch {

/// Whether this is an array of numbers, as opposed to text or objects. Its dtype may be unsupported.
bool is_numpy_array(pickle::heap const& objects, pickle::item found);

/// The list that an array of objects holds, else none.
pickle::item objects_of_numpy_array(pickle::heap const& objects, pickle::item found);

/// Null for anything but a scalar of 32 or 64 bits.
value numpy_scalar(pickle::heap const& objects, pickle::item found);

/// One that is not finite becomes the word that Python's JSON has for it, since a `value` would make it null.
value python_float(double number);

/// By a code such as "f4", or a class such as "ml_dtypes.bfloat16". Throws for one that is unsupported.
dtype dtype_of_code(std::string_view code);

shape packed_strides(shape const& dims, bool is_column_major);

class numpy_reader {
 public:
  explicit numpy_reader(pickle::heap const& objects) : objects_{objects} {}

  /// The result has no name.
  tensor rebuild(pickle::item found);

 private:
  using buffer = pickle::stored_bytes;

  buffer const& buffer_of(pickle::item content);

  pickle::heap const& objects_;
  /// By the text that holds them, so that arrays which share bytes do not multiply them.
  std::map<std::pair<char const*, bool>, buffer> buffers_;
};

}  // namespace gpudiff::torch
