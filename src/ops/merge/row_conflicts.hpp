#pragma once

#include <map>

#include "ops/framework/context.hpp"

namespace gpudiff {

/// The tensors of the first input in which some row stands for another token or label in one input than in another,
/// each with what differs.
std::map<tensor const*, std::string> find_row_conflicts(op_context& context, std::vector<model> const& inputs);

}  // namespace gpudiff
