#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// What a tensor is for. Where several fit, the first holds.
enum class tensor_role {
  bookkeeping,      ///< random states and callbacks' records
  optimizer_state,  ///< moments, counters and master weights
  scale,            ///< a factor of other numbers, whose rounding would shift them all one way
  buffer,           ///< it follows the data or is fixed: running statistics, counters, indexes and masks
  average,          ///< a moving average of a weight
  weight,
};

/// It is worked out when it is asked for, since most jobs never ask.
tensor_role role_of(tensor_header const& entry);

/// Whether it is a weight or an average of one, in floats or quantized.
bool is_learned(tensor_header const& entry);

/// Whether it is named like what models once saved and now compute, such as `position_ids`.
bool is_computed_buffer(std::string const& name);

}  // namespace gpudiff
