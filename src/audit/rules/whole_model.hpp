#pragma once

#include "audit/rules/finding.hpp"
#include "audit/rules/history.hpp"

// Rules for what happens to all tensors at once, where each would be excused by its neighbours.
namespace gpudiff::audit {

/// A burst, a retreat, a fresh start or a runaway. With no `moves`, the stored figures and sketches stand in.
std::optional<finding> diverged_weights(checkpoint_figures const& current, steps const& moves, history const& past);

/// Whether training had slowed so much that the few steps up to `current` may have changed no stored value.
bool may_have_stood_still(checkpoint_figures const& current, history const& past);

}  // namespace gpudiff::audit
