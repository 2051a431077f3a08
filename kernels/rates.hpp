#pragma once

#include "kernels/backend.hpp"

namespace gpudiff::kernels {

/// Input bytes a second of one kernel on BF16 weights, through one lane with its slots kept full. For a GPU that
/// includes the copies in both directions.
double measure_rate(backend const& target, kernel kind);

}  // namespace gpudiff::kernels
