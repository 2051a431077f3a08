#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Replaces a run of whole dot-separated parts, so that `block.2` leaves `block.20` alone. `to` may be empty.
struct rename_rule {
  std::vector<std::string> from;
  std::vector<std::string> to;
};

/// Reads "OLD=NEW" texts.
std::vector<rename_rule> parse_renames(std::vector<std::string> const& texts);

/// All rules apply at once: what one wrote, no other reads. At each place the longest match wins.
std::string renamed(std::string const& name, std::span<rename_rule const> rules);

struct renamed_tensors {
  std::vector<tensor> storage;
  std::vector<tensor const*> tensors;  ///< in natural order of the new names
  std::vector<std::string> changed;    ///< the old names that a rule changed
};

/// Throws if two tensors would get one name.
renamed_tensors rename_tensors(std::span<tensor const* const> tensors, std::span<rename_rule const> rules);

}  // namespace gpudiff
