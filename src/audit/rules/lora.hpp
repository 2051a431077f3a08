#pragma once

#include <vector>

#include "audit/rules/figures.hpp"
#include "audit/rules/finding.hpp"

namespace gpudiff::audit {

/// What only the two factors of a LoRA module together can show.
void check_lora(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                std::vector<finding>& out);

}  // namespace gpudiff::audit
