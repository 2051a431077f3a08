#pragma once

#include <span>

#include "audit/audit_input.hpp"

namespace gpudiff::audit {

/// Reads a window of a run once, for every figure and for each step from one readable input to the next.
/// The first `known` already have their figures.
void measure_window(audit_job const& context, std::span<audit_input* const> window, std::size_t known);

}  // namespace gpudiff::audit
