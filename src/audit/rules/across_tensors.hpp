#pragma once

#include <span>
#include <vector>

#include "audit/rules/figures.hpp"
#include "audit/rules/finding.hpp"
#include "audit/rules/history.hpp"

// The rules that look at more than one tensor.
namespace gpudiff::audit {

/// What only the two factors of a LoRA module together can show.
void check_lora(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                std::vector<finding>& out);

/// A loss that is not finite, or that lies further above its earlier best than its noise explains.
std::optional<finding> diverged_loss(checkpoint_figures const& current, history const& past);

/// If `current` is too high, how many of the last `earlier` losses were already part of its rise.
std::size_t saves_already_rising(std::span<double const> earlier, double current);

/// A burst, a retreat, a fresh start or a runaway. With no `moves`, the stored figures and sketches stand in.
std::optional<finding> diverged_weights(checkpoint_figures const& current, steps const& moves, history const& past);

/// Whether training had slowed so much that the few steps up to `current` may have changed no stored value.
bool may_have_stood_still(checkpoint_figures const& current, history const& past);

}  // namespace gpudiff::audit
