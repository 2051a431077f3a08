#pragma once

#include <vector>

#include "audit/rules/figures.hpp"
#include "audit/rules/finding.hpp"
#include "audit/rules/history.hpp"

// The rules that look at more than one tensor.
namespace gpudiff::audit {

/// What only the two factors of a LoRA module together can show.
void check_lora(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                std::vector<finding>& out);

/// A retreat or a fresh start; and, unless its pace `is_explained`, a burst, a runaway or a collapse. With no `moves`,
/// the stored figures and sketches stand in.
std::optional<finding> diverged_weights(checkpoint_figures const& current, steps const& moves, history const& past,
                                        bool is_explained);

/// What a save must be by itself: true to its config, equal where it is tied or replicated, and without a matrix of
/// zeros. `baseline` may be null.
void check_consistency(checkpoint_figures const& current, checkpoint_figures const* baseline,
                       std::vector<finding>& out);

/// Whether training had slowed so much that the few steps up to `current` may have changed no stored value.
bool may_have_stood_still(checkpoint_figures const& current, history const& past);

}  // namespace gpudiff::audit
