#include "audit/runs/run_ends.hpp"

#include <algorithm>

#include "audit/runs/series_name.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

std::string kind_of_names(series const& run, save const& one) {
  return run.variant + '/' + series_prefix(file_name_of(one.path));
}

}  // namespace

double longest_gap(series const& one) {
  double longest = 0;
  for (std::size_t i = 1; i < one.saves.size(); ++i)
    longest = std::max(longest, named_step(one.saves[i]).value_or(0) - named_step(one.saves[i - 1]).value_or(0));
  return longest;
}

void run_ends::note(std::size_t number, series const& run) {
  if (auto const known = places_.extract(number)) known.mapped().first->erase(known.mapped().second);
  std::optional<double> const step = named_step(run.saves.back());
  if (!step) return;
  by_step& alike = by_names_[kind_of_names(run, run.saves.back())];
  places_[number] = {&alike, alike.emplace(*step, end{number, parent_of(run.saves.back().path), longest_gap(run)})};
}

std::optional<std::size_t> run_ends::first_before(series const& later,
                                                  std::function<bool(end const&, double gap)> const& is_wanted) const {
  std::optional<std::size_t> first;
  auto const alike = by_names_.find(kind_of_names(later, later.saves[0]));
  std::optional<double> const start = named_step(later.saves[0]);
  if (alike == by_names_.end() || !start) return first;
  std::string const folder = parent_of(later.saves[0].path);
  for (auto next = alike->second.begin(); next != alike->second.end() && next->first < *start; ++next) {
    end const& one = next->second;
    if ((!first || one.number < *first) && is_wanted(one, *start - next->first) && one.folder != folder)
      first = one.number;
  }
  return first;
}

}  // namespace gpudiff
