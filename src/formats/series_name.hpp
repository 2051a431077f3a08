#pragma once

#include <optional>
#include <string>

// What the name of a checkpoint says about its place in a run.
namespace gpudiff {

/// The number after "step", "iter" or "epoch", else the largest that is no score and no part of a word like resnet50.
std::optional<double> step_in_name(std::string const& name);

}  // namespace gpudiff
