#pragma once

#include <string>

namespace gpudiff::remote {

/// hf://[datasets/|spaces/]ORG/NAME[@REVISION][/PATH], taken apart.
struct hub_address {
  /// "models", "datasets" or "spaces".
  std::string kind;
  /// ORG/NAME.
  std::string repository;
  std::string revision;
  /// Empty for the repository itself.
  std::string path;

  /// The address without its path, for messages.
  [[nodiscard]] std::string root() const;
};

/// A slash in a revision is written %2F, but for refs/pr/N and refs/convert/NAME. Throws a `remote_error`.
hub_address parse_hub_address(std::string const& address);

}  // namespace gpudiff::remote
