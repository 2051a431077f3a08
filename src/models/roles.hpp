#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// What a tensor is for. Where several fit, the first holds.
enum class tensor_role {
  bookkeeping,      ///< random states and callbacks' records
  optimizer_state,  ///< moments, counters and master weights
  scale,            ///< a factor of other numbers, whose rounding would shift them all one way
  buffer,           ///< it follows the data or is fixed: running statistics, counters, indexes and masks of booleans
  average,          ///< a moving average of a weight
  weight,
};

/// It is worked out when it is asked for, since most jobs never ask.
tensor_role role_of(tensor_header const& entry);

}  // namespace gpudiff
