#pragma once

#include <string>
#include <vector>

namespace gpudiff {

/// Expands a leading `~` and each `${VAR}`. An unset variable is an error: an empty one would name another path.
std::string expand_variables(std::string const& path);

bool has_wildcard(std::string_view path);

struct path_match {
  std::string path;  ///< in the pattern's form: relative if that is
  std::string name;  ///< the parts with a wildcard, less a checkpoint extension, joined by `-`
};

/// Matches a pattern relative to `folder`, in natural order. Wildcards do not cross `/` or match a leading dot.
/// `planned` holds the canonical paths of files that other jobs will write, which match as if they were there.
std::vector<path_match> match_paths(std::string const& pattern, std::string const& folder,
                                    std::vector<std::string> const& planned);

}  // namespace gpudiff
