#pragma once

#include "audit/audit_input.hpp"

// What needs the places of values, which a scan does not keep. Each reads only the few tensors that call for it.
namespace gpudiff::audit {

/// Reads again the tensors that have infinities and no NaN, to see whether any is positive.
void find_positive_infinities(audit_input& subject);

/// Reads again only the tensors that gained zeros, to see whether those lie in one stretch.
void find_zero_runs(audit_input const& baseline, audit_input& current, thresholds const& limits);

/// Adds to a finding where its first few values are.
void locate_culprits(audit_input const& current, finding& found);

}  // namespace gpudiff::audit
