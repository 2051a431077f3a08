#pragma once

#include "adapters/placement.hpp"
#include "kernels/backend.hpp"

namespace gpudiff::adapters {

/// The tensor with its updates, in F32. The adapter and the backend must outlive it.
tensor with_updates(kernels::backend const& host, tensor const& base, std::vector<placement> placements,
                    double strength);

}  // namespace gpudiff::adapters
