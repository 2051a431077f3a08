#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpudiff {

/// What git asks of an external diff driver.
struct git_request {
  /// The file in the repository, and whether it is new or gone.
  std::string heading;
  /// The command that answers it.
  std::vector<std::string> arguments;
};

/// None unless the arguments end in git's seven, or its nine for a rename. Options of `diff` may come before those.
std::optional<git_request> as_git_request(std::vector<std::string> const& arguments);

}  // namespace gpudiff
