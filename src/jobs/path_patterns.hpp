#pragma once

#include <string>
#include <vector>

#include "ops/framework/op.hpp"

namespace gpudiff {

/// Expands a leading `~` and each `${VAR}`. An unset variable is an error: an empty one would name another path.
std::string expand_variables(std::string const& path);

bool has_wildcard(std::string_view path);

struct path_match {
  std::string path;  ///< in the pattern's form: relative if that is
  std::string name;  ///< the parts with a wildcard, less a checkpoint extension, joined by `-`
};

/// Matches a pattern as an input of `task`, in natural order. Wildcards do not cross `/` or match a leading dot.
/// `planned` holds the canonical paths of files that other jobs will write, which match as if they were there.
std::vector<path_match> match_paths(std::string const& pattern, job const& task,
                                    std::vector<std::string> const& planned);

}  // namespace gpudiff
