#pragma once

#include "models/model.hpp"

namespace gpudiff {

/// Where a training save keeps its model, if that is further down than readers look by themselves, as `app.model` is.
/// Empty if there is no such place. Throws if it holds other weights too.
std::string nested_root_of(model const& save);

/// Deselects the optimizer's and the trainer's state, unless that is all that it holds. Returns their names.
std::vector<std::string> leave_out_training_state(model& save);

}  // namespace gpudiff
