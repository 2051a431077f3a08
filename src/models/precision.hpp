#pragma once

#include <cmath>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// What storing values in a type can do to them. A figure is NaN if it is not known.
struct precision {
  /// The relative L2 error of bell-shaped weights.
  double usual;
  /// The largest relative error of one value. Known only where the type rounds each value by itself.
  double unit;
  /// What a value may lose besides, since it or its scale is too small for the type.
  double underflow;
};

constexpr precision unknown_precision{NAN, NAN, NAN};

precision precision_of(tensor_header const& entry);

}  // namespace gpudiff
