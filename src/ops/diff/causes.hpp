#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// Whether a pair with a quantized side is over twice as far apart as its types explain.
bool is_worse_than_expected(compared_pair const& entry);

/// Looks for what would explain each pair that is far apart, and each whose shapes are each other's reverse.
/// A pair is read again only if its sums leave an offset or a rearrangement possible.
void find_causes(engine& runner, comparison& result);

}  // namespace gpudiff
