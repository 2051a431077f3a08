#pragma once

#include <optional>
#include <string>

// What the name of a checkpoint says about its place in a run.
namespace gpudiff {

/// The number after "step", "iter" or "epoch", else the largest that is no score and no part of a word like resnet50.
std::optional<double> step_in_name(std::string const& name);

/// Whether it has a number that is surely a step, as in checkpoint-500 and unlike text_encoder_2.
bool names_a_step(std::string const& name);

/// With `#` in place of its step.
std::string without_step(std::string const& name);

/// With `#` in place of every number and score. Lightning's -v1 stays, since it marks another run.
std::string pattern_of(std::string const& name);

/// All before its first digit.
std::string series_prefix(std::string const& name);

}  // namespace gpudiff
