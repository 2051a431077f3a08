#pragma once

#include <vector>

#include "audit/rules/finding.hpp"
#include "audit/rules/history.hpp"

namespace gpudiff::audit {

struct thresholds {
  double spike_factor;
  double magnitude_factor;
  std::uint64_t zero_stretch_bytes;
};

/// Judges a checkpoint against the good ones before it. `moves` are from `baseline`, which is null for the first.
/// Where its files are gone they are all empty, and its figures and sketch stand in.
std::vector<finding> judge(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                           history const& past, thresholds const& limits);

}  // namespace gpudiff::audit
