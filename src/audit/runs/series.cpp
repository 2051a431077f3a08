#include "audit/runs/series.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "audit/runs/series_name.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/ranks/readers.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using save_groups = std::map<std::string, std::vector<save>>;

save_groups grouped_by(std::vector<save> const& saves, std::string (*key)(std::string const&)) {
  save_groups groups;
  for (save const& one : saves) groups[key(file_name_of(one.path))].push_back(one);
  return groups;
}

std::string without_rank(std::string const& name) {
  if (!ranks::has_rank_in_name(name)) return name;
  std::size_t const start = name.find_first_of("0123456789", name.rfind("rank"));
  return name.substr(0, start) + "#" + name.substr(name.find_first_not_of("0123456789", start));
}

/// The first rank's file stands for step_100_rank_0.pt, step_100_rank_1.pt and so on.
std::vector<save> with_ranks_joined(std::vector<save> const& files) {
  std::vector<save> saves;
  for (auto const& [key, group] : grouped_by(files, without_rank)) {
    std::vector<std::string> const names = vector_from(group, [&](save const& one) { return file_name_of(one.path); });
    bool const is_one_save = ranks::are_files_of_ranks(names);
    saves.push_back(group[0]);
    for (std::size_t i = 1; i < group.size(); ++i)
      if (is_one_save) {
        saves.back().companions.push_back(group[i].path);
      } else {
        saves.push_back(group[i]);
      }
  }
  return saves;
}

/// Such as global_step30_universal or checkpoint-500-merged, among saves that have no such ending.
bool is_converted_copy(std::string const& name, std::vector<std::string> const& paths) {
  std::string const stem = name.substr(0, name.find('.'));
  std::size_t const end = stem.find_last_of("-_");
  if (end == std::string::npos ||
      !any_glob_matches({"universal", "hf", "merged", "converted", "export*", "consolidated", "fp16", "bf16", "fp32",
                         "fp8", "awq", "gptq", "quant*"},
                        lower_case(stem.substr(end + 1))))
    return false;
  return std::ranges::any_of(paths, [pattern = pattern_of(stem.substr(0, end))](std::string const& path) {
    std::string const other = file_name_of(path);
    return pattern_of(other.substr(0, other.find('.'))) == pattern;
  });
}

std::set<std::optional<double>> steps_of(std::vector<save> const& saves) {
  std::set<std::optional<double>> steps;
  for (save const& one : saves) steps.insert(named_step(one));
  return steps;
}

/// By pattern, and further where a number is a setting, as in ema_0.999_100.pt and ema_0.9999_100.pt.
std::vector<series> variants_of(std::vector<save> const& saves) {
  std::vector<series> variants;
  for (auto& [pattern, group] : grouped_by(saves, pattern_of)) {
    save_groups finer = grouped_by(group, without_step);
    // A step may count from the start of its epoch.
    bool const has_setting = steps_of(group).size() < group.size() && 2 * finer.size() <= group.size() &&
                             !any_glob_matches({"*epoch*", "*e#*", "*ep#*", "*ep[_=-]#*", "*#[_-]#[_-]#*"}, pattern);
    if (!has_setting) finer = {{pattern, std::move(group)}};
    for (auto& [key, members] : finer) variants.push_back({std::move(members), key});
  }
  std::ranges::stable_sort(variants, {}, [](series const& one) { return one.variant.size(); });
  return variants;
}

/// Names that start alike are one series, unless they were saved at the same steps.
void add_series(std::vector<save> const& saves, std::vector<series>& out) {
  series plain;
  std::set<std::optional<double>> taken;
  std::vector<series> others;
  for (series& next : variants_of(saves)) {
    std::set<std::optional<double>> steps = steps_of(next.saves);
    if (std::ranges::any_of(steps, [&](std::optional<double> step) { return taken.contains(step); })) {
      others.push_back(std::move(next));
    } else {
      taken.merge(steps);
      std::ranges::move(next.saves, std::back_inserter(plain.saves));
    }
  }
  out.push_back(std::move(plain));
  std::ranges::move(others, std::back_inserter(out));
}

}  // namespace

std::optional<double> named_step(save const& one) { return step_in_name(file_name_of(one.path)); }

sorted_saves sort_into_series(std::vector<std::string> paths) {
  sort_naturally(paths);
  std::vector<save> models;
  std::vector<std::string> state;
  for (std::string const& path : paths) {
    std::string const name = file_name_of(path);
    if (is_training_state_file(name) || is_optimizer_file(name)) {
      state.push_back(path);
    } else {
      models.push_back({path});
    }
  }
  sorted_saves sorted;
  std::vector<save> numbered;
  for (save& one : with_ranks_joined(models))
    (named_step(one) && !is_converted_copy(file_name_of(one.path), paths) ? numbered : sorted.unnumbered)
        .push_back(std::move(one));
  for (auto const& [prefix, group] : grouped_by(numbered, series_prefix)) add_series(group, sorted.numbered);
  for (series& one : sorted.numbered) std::ranges::sort(one.saves, natural_less, &save::path);
  std::ranges::sort(sorted.unnumbered, natural_less, &save::path);
  std::ranges::stable_sort(sorted.numbered, std::greater{}, [](series const& one) { return one.saves.size(); });

  std::map<std::optional<double>, save*> by_step;
  for (series& one : sorted.numbered) {
    for (save& member : one.saves) by_step.emplace(named_step(member), &member);
  }
  for (std::string const& path : state) {
    auto const owner = by_step.find(step_in_name(file_name_of(path)));
    (owner != by_step.end() ? owner->second->companions : sorted.strays).push_back(path);
  }
  return sorted;
}

}  // namespace gpudiff
