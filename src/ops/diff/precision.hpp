#pragma once

#include <optional>

#include "models/pairing.hpp"
#include "models/precision.hpp"

namespace gpudiff {

/// Of both types together. It is unknown where the types are one, since that explains no error.
precision precision_of(tensor_pair const& pair);

inline double expected_error(tensor_pair const& pair) { return precision_of(pair).usual; }

/// How far apart rounding to the nearest step can put two values, as a share of the largest in their block. None unless
/// each side is in floats or in a block type whose quantizer does no more than that.
std::optional<double> half_step_of(tensor_pair const& pair);

/// Whether a side's values share scales.
bool has_quantized_side(tensor_pair const& pair);

}  // namespace gpudiff
