#include "jobs/cluster/sbatch_arguments.hpp"

#include <algorithm>
#include <array>

namespace gpudiff {
namespace {

struct sbatch_option {
  std::string_view name;
  char letter = 0;

  /// sbatch also takes the start of a long name.
  [[nodiscard]] bool is_named_by(std::string_view word) const {
    if (!word.starts_with("--")) return word.size() > 1 && word[0] == '-' && word[1] == letter;
    std::string_view const start = word.substr(2, word.find('=') - 2);
    return !start.empty() && name.starts_with(start);
  }
};

/// Where, as whom and in what surroundings a job may run, and who hears of it. None asks for resources but time.
constexpr auto needed_by_collect = std::to_array<sbatch_option>({{"account", 'A'},
                                                                 {"partition", 'p'},
                                                                 {"qos", 'q'},
                                                                 {"clusters", 'M'},
                                                                 {"constraint", 'C'},
                                                                 {"exclude", 'x'},
                                                                 {"time", 't'},
                                                                 {"chdir", 'D'},
                                                                 {"reservation"},
                                                                 {"wckey"},
                                                                 {"comment"},
                                                                 {"nice"},
                                                                 {"uid"},
                                                                 {"gid"},
                                                                 {"export"},
                                                                 {"export-file"},
                                                                 {"get-user-env"},
                                                                 {"container"},
                                                                 {"container-image"},
                                                                 {"container-mounts"},
                                                                 {"mail-type"},
                                                                 {"mail-user"}});

}  // namespace

sbatch_arguments sort_sbatch_arguments(std::vector<std::string> const& given) {
  sbatch_arguments sorted;
  for (auto first = given.begin(); first != given.end();) {
    // The script is ours, so any word that is no option is the value of the one before it.
    auto const end =
        std::find_if(first + 1, given.end(), [](std::string const& word) { return word.starts_with('-'); });
    auto const names = [&](sbatch_option const& option) { return option.is_named_by(*first); };
    if (names({"array", 'a'})) {
      std::string const& range = *(end - 1);
      sorted.throttle = range.substr(std::min(range.find('%'), range.size()));
    } else if (!names({"quiet", 'Q'})) {  // That would hide the job's id.
      sorted.for_shards.insert(sorted.for_shards.end(), first, end);
      if (std::ranges::any_of(needed_by_collect, names))
        sorted.for_collect.insert(sorted.for_collect.end(), first, end);
    }
    first = end;
  }
  return sorted;
}

}  // namespace gpudiff
