#pragma once

#include "ops/diff/comparison.hpp"
#include "ops/framework/context.hpp"

// `diff` where a side is a report of `fingerprint`.
namespace gpudiff {

/// Whether one is. If so, both show their stored tensors, which digests are of. Options that need values are an error.
bool prepare_for_digests(op_context& context, std::vector<model>& inputs);

/// False if a report is too old to give dtypes and shapes.
bool has_shapes(comparison const& result);

/// Reads the other side, if it is no report too.
void compare_digests(op_context& context, comparison& result);

}  // namespace gpudiff
