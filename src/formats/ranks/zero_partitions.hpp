#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

// Cuts parameters out of the flat vectors that ZeRO deals out to its ranks. Errors name the file and the parameter.
namespace gpudiff::ranks {

struct zero_parameter {
  std::string name;
  shape dims;
  /// Values that follow it in the flat vector and belong to no parameter.
  std::uint64_t padding = 0;
};

/// One flat tensor, and the file that holds it.
struct flat_part {
  std::string path;
  tensor values;
};

/// Stages 1 and 2: the ranks' parts of one group, joined, hold its parameters one after another.
std::vector<tensor> cut_from_joined(std::span<zero_parameter const> parameters, std::vector<flat_part> const& by_rank);

/// Stage 3: each rank's parts, joined, hold an equal share of every parameter. A rank has at least one part.
std::vector<tensor> gather_shares(std::span<zero_parameter const> parameters,
                                  std::vector<std::vector<flat_part>> const& by_rank);

}  // namespace gpudiff::ranks
