#pragma once

#include <span>

#include "ops/audit/specimen.hpp"

namespace gpudiff::audit {

/// Reads a window of a run once, for every figure and for each step from one readable specimen to the next.
/// The first `known` already have their figures.
void measure(op_context& context, std::span<specimen* const> window, std::size_t known);

}  // namespace gpudiff::audit
