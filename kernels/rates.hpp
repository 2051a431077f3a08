#pragma once

#include "kernels/backend.hpp"

namespace gpudiff::kernels {

/// Input bytes a second of one kernel on BF16 weights, through one lane with its slots kept full. For a GPU that
/// includes the copies in both directions.
double measure_rate(backend const& target, kernel kind);

/// Operations per second in products of square matrices, by one thread.
double measure_product_rate(backend const& target);

}  // namespace gpudiff::kernels
