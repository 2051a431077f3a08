#pragma once

#include "rules/finding.hpp"
#include "rules/history.hpp"

namespace gpudiff::audit {

/// A loss that is not finite, or that lies further above its earlier best than its noise explains.
std::optional<finding> diverged_loss(checkpoint_figures const& current, history const& past);

}  // namespace gpudiff::audit
