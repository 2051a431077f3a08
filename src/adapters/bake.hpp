#pragma once

#include "adapters/placement.hpp"
#include "kernels/backend.hpp"

namespace gpudiff::adapters {

/// The tensor with those rows replaced, in F32. Throws if they do not fit it.
tensor with_rows(tensor const& base, trained_rows const& given);

/// The tensor with its updates, in F32. A stack counts as one matrix of all its rows. The adapter and the backend must
/// outlive it.
tensor with_updates(kernels::backend const& host, tensor const& base, std::vector<placement> placements,
                    double strength);

}  // namespace gpudiff::adapters
