#include "jobs/path_patterns.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/folder.hpp"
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
std::vector<std::string> present_and_planned(store const& files, std::string const& folder,
                                             std::vector<std::string> const& planned) {
  std::vector<std::string> names =
      files.is_folder(folder.empty() ? "." : folder) ? files.list(folder) : std::vector<std::string>{};
  std::string const prefix = join_path(canonical_path(folder), "");
  for (auto next = std::lower_bound(planned.begin(), planned.end(), prefix);
       next != planned.end() && next->starts_with(prefix); ++next) {
    names.push_back(next->substr(prefix.size(), next->find('/', prefix.size()) - prefix.size()));
  }
  sort_naturally(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool exists_or_is_planned(store const& files, std::string const& path, std::vector<std::string> const& planned) {
  if (files.status(path)) return true;
  std::vector<std::string> const siblings = present_and_planned(files, parent_of(path), planned);
  return contains(siblings, file_name_of(path));
}

/// Where matching starts. Of an address, that is the folder of its first wildcard.
std::string root_of(std::string const& pattern) {
  if (!is_remote(pattern)) return pattern.starts_with('/') ? "/" : "";
  return pattern.substr(0, pattern.rfind('/', pattern.find_first_of("*?[")) + 1);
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

std::vector<path_match> match_paths(std::string const& pattern, job const& task,
                                    std::vector<std::string> const& planned) {
  std::vector<std::string> sorted_plans = planned;
  std::sort(sorted_plans.begin(), sorted_plans.end());
  store const& files = *task.files;
  std::string const root = root_of(pattern);
  std::vector<path_match> matches{{root, ""}};
  for (std::string const& part : split(pattern.substr(root.size()), '/')) {
    if (part.empty()) continue;
    std::vector<path_match> longer;
    for (path_match const& match : matches) {
      std::string const parent = task.resolve(match.path);
      // A folder such as "run [old]" is a name, not a pattern.
      if (!has_wildcard(part) || files.status(join_path(parent, part))) {
        longer.push_back({join_path(match.path, part), match.name});
        continue;
      }
      for (std::string const& name : present_and_planned(files, parent, sorted_plans)) {
        if ((name.starts_with('.') && !part.starts_with('.')) || !glob_matches(part, name)) continue;
        longer.push_back(
            {join_path(match.path, name), match.name + (match.name.empty() ? "" : "-") + checkpoint_stem(name)});
      }
    }
    matches = std::move(longer);
  }
  std::erase_if(matches, [&](path_match const& match) {
    std::string const path = task.resolve(match.path);
    return !exists_or_is_planned(files, path, sorted_plans) ||
           (pattern.ends_with('/') && files.status(path).value_or(file_status{}).is_regular);
  });
  return matches;
}

}  // namespace gpudiff
