#pragma once

#include "ops/framework/context.hpp"

namespace gpudiff {

/// A merge of adapters combines their factors, and that stands for their updates only among saves of one run. Throws
/// for adapters with other scales, or with factors that have nothing in common.
void require_matching_adapters(op_context& context, std::vector<model> const& inputs);

}  // namespace gpudiff
