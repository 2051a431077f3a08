#pragma once

#include <string>
#include <string_view>

// Tells what a trainer saves for itself from the weights, by name.
namespace gpudiff {

/// Of a tensor: an optimizer's moments, counters and master weights, at any depth of the name.
bool is_optimizer_state(std::string_view name);

/// Of a tensor: random states and callbacks' records, under names that no model gives its own tensors.
bool is_bookkeeping(std::string_view name);

/// Of a tensor that lies beside the weights: either of the above, a scheduler's or scaler's state, a setting or a
/// score. Among the weights it would say too much, since a model may have a `scaler` of its own.
bool is_training_state(std::string_view name);

/// optimizer.pt, rng_state.pth and the like.
bool is_training_state_file(std::string const& name);

}  // namespace gpudiff
