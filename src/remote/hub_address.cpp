#include "remote/hub_address.hpp"

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {

std::string hub_address::root() const {
  return formatted("hf://{}{}{}", kind == "models" ? "" : kind + "/", repository,
                   revision == "main" ? "" : "@" + revision);
}

hub_address parse_hub_address(std::string const& address) {
  std::vector<std::string> parts = split(canonical_path(address).substr(std::string_view{"hf://"}.size()), '/');
  std::erase(parts, "");
  auto next = parts.begin();
  hub_address found{"models", {}, "main", {}};
  if (parts.size() > 2 && any_glob_matches({"models", "datasets", "spaces"}, parts[0])) found.kind = *next++;
  if (parts.end() - next < 2) fail_remote("{}: expected hf://ORG/NAME[@REVISION][/PATH]", address);
  std::size_t const at = next[1].find('@');
  found.repository = next[0] + "/" + next[1].substr(0, at);
  if (at != std::string::npos)
    found.revision = replace_all(replace_all(next[1].substr(at + 1), "%2F", "/"), "%2f", "/");
  next += 2;
  if (found.revision == "refs" && parts.end() - next >= 2 && (*next == "pr" || *next == "convert")) {
    found.revision = formatted("refs/{}/{}", next[0], next[1]);
    next += 2;
  }
  if (found.revision.empty() || contains(found.revision, ".."))
    fail_remote("{}: expected a branch, tag or commit after the @", address);
  found.path = join({next, parts.end()}, "/");
  return found;
}

}  // namespace gpudiff::remote
