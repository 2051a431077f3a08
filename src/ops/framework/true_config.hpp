#pragma once

#include "engine/write/rewrite.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff {

/// Gives the config.json among `files`, which is that of `described`, the output's number of tokens and labels. Guards
/// against any other weight that its loader would miss or find in another shape.
void fit_config_to_shapes(op_context& context, model const& described, std::span<output_tensor const> tensors,
                          std::vector<side_file>& files);

/// Unties that config if the output holds every tied tensor, and they are no longer equal.
void fit_config_to_ties(engine& runner, std::span<output_tensor const> tensors, std::vector<side_file>& files);

}  // namespace gpudiff
