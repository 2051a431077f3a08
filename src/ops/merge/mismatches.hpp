#pragma once

#include <map>

#include "ops/framework/context.hpp"

// Inputs whose tensors fit each other, and still must not be averaged.
namespace gpudiff {

/// A merge of adapters combines their factors, and that stands for their updates only among saves of one run. Throws
/// for adapters with other scales, or with factors that have nothing in common.
void require_matching_adapters(op_context& context, std::vector<model> const& inputs);

/// The tensors of the first input in which some row stands for another token or label in one input than in another,
/// each with what differs.
std::map<tensor const*, std::string> find_row_conflicts(op_context& context, std::vector<model> const& inputs);

}  // namespace gpudiff
