#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// The relative L2 error of storing bell-shaped weights in a pair's dtypes. NaN if they are one dtype, or it is not
/// known.
double expected_error(tensor_pair const& pair);

/// Whether a pair with a quantized side is over twice as far apart as its types explain.
bool is_worse_than_expected(compared_pair const& entry);

/// Looks for what would explain each pair that is far apart, and each whose shapes are each other's reverse.
/// Only those are read again.
void find_causes(engine& runner, comparison& result);

}  // namespace gpudiff
