#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpudiff {

/// A name without wrapper prefixes, with `weight` and `bias` for `gamma` and `beta`.
std::string plain_name(std::string const& name);

struct name_match {
  std::size_t a;
  std::size_t b;
};

/// Matches names whose plain forms are equal, and are the only one of that form on each side.
std::vector<name_match> match_plain_names(std::span<std::string const> a, std::span<std::string const> b);

}  // namespace gpudiff
