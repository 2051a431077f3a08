#pragma once

#include "ops/diff/comparison.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff {

/// Gives each of `compared`, and the shared rows of `mismatched`, every figure and judgement in one read.
void measure_pairs(op_context& context, comparison& result, kernels::tolerance allowed, pairing_options const& options);

}  // namespace gpudiff
