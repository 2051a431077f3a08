#pragma once

#include <span>

#include "audit/rules/finding.hpp"
#include "audit/rules/history.hpp"

namespace gpudiff::audit {

/// A loss that is not finite, or that lies further above its earlier best than its noise explains.
std::optional<finding> diverged_loss(checkpoint_figures const& current, history const& past);

/// If `current` is too high, how many of the last `earlier` losses were already part of its rise.
std::size_t saves_already_rising(std::span<double const> earlier, double current);

}  // namespace gpudiff::audit
