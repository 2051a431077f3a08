#pragma once

#include <map>
#include "models/loaders/conversion.hpp"
#include "models/pairing.hpp"

namespace gpudiff {

/// One side's unpaired tensors, by what its loader makes of them.
struct placed_tensors {
  struct group {
    live_place place;
    conversion_inputs inputs;
  };

  loader const* rules;
  /// Of the model within its pipeline.
  std::string prefix;
  /// By their first live name.
  std::map<std::string, group> groups{};

  void add(tensor const& entry, live_place const& place);
};

/// Pairs the tensors that have one live name, converting those of one side where only that side's are converted.
void pair_placed(pairing& result, placed_tensors const& a, placed_tensors const& b);

}  // namespace gpudiff
