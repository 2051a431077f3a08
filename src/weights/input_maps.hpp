#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::weights {

/// A quantized model may change a layer's input on its way in. These give the plain matrix that does the same, in F32.

/// Each input is multiplied by one of `factors`, or divided.
location with_input_factors(tensor const& weight, tensor const& factors, bool divides);

/// Each run of inputs is multiplied by the square `rotation`, or its transpose, and divided by the root of its size.
location with_input_rotation(tensor const& weight, tensor const& rotation, bool is_transposed);

}  // namespace gpudiff::weights
