#include "jobs/path_patterns.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/folder.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

std::string variable(std::string const& name, std::string const& path) {
  char const* const content = std::getenv(name.c_str());
  if (content == nullptr || *content == '\0')
    fail(errc::usage, "'{}' needs the environment variable {}, which is not set", path, name);
  return content;
}

/// The names in a folder, with those that planned files will add. `planned` is sorted.
std::vector<std::string> present_and_planned(std::string const& folder, std::vector<std::string> const& planned) {
  std::vector<std::string> names =
      is_folder(folder.empty() ? "." : folder) ? list_folder(folder) : std::vector<std::string>{};
  std::string const prefix = join_path(canonical_path(folder), "");
  for (auto next = std::lower_bound(planned.begin(), planned.end(), prefix);
       next != planned.end() && next->starts_with(prefix); ++next) {
    names.push_back(next->substr(prefix.size(), next->find('/', prefix.size()) - prefix.size()));
  }
  sort_naturally(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool exists_or_is_planned(std::string const& path, std::vector<std::string> const& planned) {
  if (status_of(path)) return true;
  std::vector<std::string> const siblings = present_and_planned(parent_of(path), planned);
  return contains(siblings, file_name_of(path));
}

}  // namespace

std::string expand_variables(std::string const& path) {
  std::string expanded;
  std::size_t position = 0;
  if (path == "~" || path.starts_with("~/")) {
    expanded = variable("HOME", path);
    position = 1;
  }
  for (std::size_t open = path.find("${", position); open != std::string::npos; open = path.find("${", position)) {
    std::size_t const close = path.find('}', open);
    if (close == std::string::npos) fail(errc::usage, "'{}' has a ${{ without its }}", path);
    expanded += path.substr(position, open - position) + variable(path.substr(open + 2, close - open - 2), path);
    position = close + 1;
  }
  return expanded + path.substr(position);
}

bool has_wildcard(std::string_view path) {
  return path.find_first_of("*?") != std::string_view::npos || path.find(']', path.find('[')) != std::string_view::npos;
}

std::vector<path_match> match_paths(std::string const& pattern, std::string const& folder,
                                    std::vector<std::string> const& planned) {
  std::vector<std::string> sorted_plans = planned;
  std::sort(sorted_plans.begin(), sorted_plans.end());
  std::vector<path_match> matches{{pattern.starts_with('/') ? "/" : "", ""}};
  for (std::string const& part : split(pattern, '/')) {
    if (part.empty()) continue;
    std::vector<path_match> longer;
    for (path_match const& match : matches) {
      std::string const parent = join_path(folder, match.path);
      // A folder such as "run [old]" is a name, not a pattern.
      if (!has_wildcard(part) || status_of(join_path(parent, part))) {
        longer.push_back({join_path(match.path, part), match.name});
        continue;
      }
      for (std::string const& name : present_and_planned(parent, sorted_plans)) {
        if ((name.starts_with('.') && !part.starts_with('.')) || !glob_matches(part, name)) continue;
        longer.push_back(
            {join_path(match.path, name), match.name + (match.name.empty() ? "" : "-") + checkpoint_stem(name)});
      }
    }
    matches = std::move(longer);
  }
  std::erase_if(matches, [&](path_match const& match) {
    std::string const path = join_path(folder, match.path);
    return !exists_or_is_planned(path, sorted_plans) || (pattern.ends_with('/') && is_regular_file(path));
  });
  return matches;
}

}  // namespace gpudiff
