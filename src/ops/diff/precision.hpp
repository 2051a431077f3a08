#pragma once

#include <optional>
#include "models/pairing.hpp"

namespace gpudiff {

/// What storing values in a pair's two types can do to them. A figure is NaN if it is not known, and all are where the
/// types are one, since that explains no error.
struct precision {
  /// The relative L2 error of bell-shaped weights.
  double usual;
  /// The largest relative error of one value. Known only where both types round each value by itself.
  double unit;
  /// What a value may lose besides, since it or its scale is too small for the type.
  double underflow;
};

precision precision_of(tensor_pair const& pair);

inline double expected_error(tensor_pair const& pair) { return precision_of(pair).usual; }

/// How far apart rounding to the nearest step can put two values, as a share of the largest in their block. None unless
/// each side is in floats or in a block type whose quantizer does no more than that.
std::optional<double> half_step_of(tensor_pair const& pair);

/// Whether a side's values share scales.
bool has_quantized_side(tensor_pair const& pair);

}  // namespace gpudiff
