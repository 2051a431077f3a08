#include "audit/audit_job.hpp"

#include <algorithm>

#include "audit/file_state.hpp"
#include "audit/monitoring.hpp"
#include "audit/runs/plan_runs.hpp"
#include "audit/walk.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

/// Each input must have a recent save. A folder may also hold runs that ended long ago.
void check_age(audit_job const& context, audit_plan const& plan, outcome& found) {
  std::string const& limit = context.max_age;
  std::optional<double> const longest = seconds_in(limit);
  if (!longest) return;
  std::map<std::size_t, std::pair<double, std::string>> newest;
  for (planned_run const& run : plan.runs) {
    std::vector<save> candidates = run.extras;
    candidates.push_back(run.saves.back());
    for (save const& one : candidates) {
      std::pair const own{state_of_files(context, one).age_seconds, one.path};
      auto& best = newest.try_emplace(run.input, own).first->second;
      best = std::min(best, own);
    }
  }
  for (auto const& [input, best] : newest) {
    if (best.first > *longest) found.add_stale(best.second, limit);
  }
}

/// Gives null for a checkpoint that is gone.
auto ages_in(audit_job const& context, audit_plan const& plan) {
  std::map<std::string, save const*> saves;
  for (planned_run const& run : plan.runs) {
    for (save const& one : run.saves) saves.emplace(one.path, &one);
  }
  return [&context, saves = std::move(saves)](std::string const& path) -> std::optional<double> {
    auto const found = saves.find(path);
    file_state const state = found != saves.end() ? state_of_files(context, *found->second) : file_state{};
    return state.exists ? std::optional{state.age_seconds} : std::nullopt;
  };
}

}  // namespace

report audit_runs(audit_job const& context) {
  audit_plan const plan = plan_runs(context);
  outcome found{context.accepted};
  for (std::string const& path : plan.unread) found.add_unread(path);
  for (planned_run const& run : plan.runs) {
    found.begin_run(run.path);
    walk_run(context, run, found);
  }
  for (std::string const& pattern : found.unmatched_accepts())
    context.warn(formatted("--accept '{}' matches no checkpoint", pattern));
  auto const is_stale = [](std::string const& rule) { return canonical_key(rule) == "stale"; };
  if (std::ranges::none_of(context.ignored, is_stale)) check_age(context, plan, found);
  report result = found.to_report();
  add_monitoring(result, ages_in(context, plan));
  return result;
}

}  // namespace gpudiff::audit
