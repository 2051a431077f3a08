#pragma once

#include "audit/state.hpp"

namespace gpudiff::audit {

/// History is found by the name of a run's folder, and that name may have passed to another run, or training may have
/// gone back. This takes out the records of deleted checkpoints that did not lead to those `present`.
void keep_own_history(audit_job const& context, state_folder const& state, std::span<save const> present);

}  // namespace gpudiff::audit
