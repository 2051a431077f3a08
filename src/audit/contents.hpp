#pragma once

#include "audit/audit_input.hpp"

namespace gpudiff::audit {

/// Opens all that a checkpoint holds: first the model's weights, then what lies beside them in its files and folders.
void open_contents(audit_job const& context, save const& source, audit_input& subject);

}  // namespace gpudiff::audit
