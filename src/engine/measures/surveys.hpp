#pragma once

#include <span>
#include <vector>

#include "engine/combination.hpp"
#include "engine/engine.hpp"

// The passes that come before a merge's own.
namespace gpudiff {

struct surveyed_pair {
  tensor const* base;
  tensor const* tuned;
  tensor_filter* filter;
};

/// The sums that each pair's filter calls for.
std::vector<kernels::survey_partial> survey_pairs(engine& runner, std::span<surveyed_pair const> pairs);

/// Makes each filter keep exactly max(1, floor(density x count)) differences: the largest in F32, and of equal ones the
/// first. It reads the pairs twice, and those with equal magnitudes at the cut once more.
void keep_largest(engine& runner, std::span<surveyed_pair const> pairs, double density);

}  // namespace gpudiff
