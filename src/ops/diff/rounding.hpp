#pragma once

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// What the sums of a pair, and for a quantized one those of its tiles, say of its changes.
closeness judge_by_sums(compared_pair const& entry, std::span<kernels::pair_partial const> tiles);

/// Reads again the pairs in which changes and NaN or infinity meet, to tell new ones from those of both sides.
void find_new_non_finite(engine& runner, comparison& result);

/// Reads again the pairs that are `doubtful`, and if `thorough` also those whose sums alone looked like rounding.
void settle_rounding(engine& runner, comparison& result, bool thorough);

}  // namespace gpudiff
