#pragma once

#include "ops/framework/op.hpp"

// Each is defined in the file of its name.
namespace gpudiff {

op_spec inspect_op();
op_spec stats_op();
op_spec diff_op();
op_spec fingerprint_op();
op_spec audit_op();
op_spec lineage_op();
op_spec delta_op();
op_spec apply_op();
op_spec cast_op();
op_spec prune_op();
op_spec extract_op();
op_spec replace_op();
op_spec remove_op();
op_spec transplant_op();
op_spec merge_op();

}  // namespace gpudiff
