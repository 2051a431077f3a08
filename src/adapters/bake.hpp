#pragma once

#include "adapters/placement.hpp"
#include "kernels/backend.hpp"

// Views that compute as they are read.
namespace gpudiff::adapters {

/// The tensor with its updates, in F32. The adapter and the backend must outlive it.
tensor with_updates(kernels::backend const& host, tensor const& base, std::vector<placement> placements,
                    double strength);

tensor rounded_to(kernels::backend const& host, tensor const& entry, dtype type);

}  // namespace gpudiff::adapters
