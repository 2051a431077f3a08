#include "jobs/teams.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/disjoint_sets.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// An audit finds its checkpoints as it goes, and judges a failed read for itself.
bool can_share(planned_job const& planned) {
  return planned.problem.empty() && reads_values(planned.task) && !planned.task.op->keeps_history &&
         (planned.task.op->runs_alone == nullptr || !planned.task.op->runs_alone(planned.task));
}

struct input_use {
  std::size_t first_job;
  std::size_t number;
  std::size_t jobs = 0;
};

/// How many jobs lie between each job and one that needs none.
std::vector<std::size_t> depths_of(run_plan const& plan, std::span<std::size_t const> order) {
  std::vector<std::size_t> depths(plan.jobs.size());
  for (std::size_t const i : order) {
    for (std::size_t const earlier : plan.jobs[i].after) depths[i] = std::max(depths[i], depths[earlier] + 1);
  }
  return depths;
}

/// A team stands where its first job stood, or later if it needs the output of one that does.
void put_after_their_producers(std::vector<team>& teams, run_plan const& plan, std::vector<std::size_t> const& depths) {
  std::vector<std::size_t> position(plan.jobs.size());
  for (std::size_t place = 0; place < teams.size(); ++place) {
    for (std::size_t const i : teams[place]) position[i] = place;
  }
  std::ranges::stable_sort(teams, [&](team const& a, team const& b) { return depths[a[0]] < depths[b[0]]; });
  for (team const& jobs : teams) {
    std::size_t latest = position[jobs[0]];
    for (std::size_t const i : jobs) {
      for (std::size_t const earlier : plan.jobs[i].after) latest = std::max(latest, position[earlier]);
    }
    for (std::size_t const i : jobs) position[i] = latest;
  }
  std::ranges::stable_sort(teams, [&](team const& a, team const& b) { return position[a[0]] < position[b[0]]; });
}

}  // namespace

bool reads_values(job const& task) {
  return task.op->reads_headers_only == nullptr || !task.op->reads_headers_only(task);
}

std::vector<team> teams_of(run_plan const& plan, std::span<std::size_t const> order) {
  std::vector<std::size_t> const depths = depths_of(plan, order);
  std::map<std::tuple<std::string, std::size_t, std::string, std::uint64_t>, input_use> uses;
  std::vector<std::vector<input_use const*>> inputs_of(plan.jobs.size());
  disjoint_sets linked{plan.jobs.size()};
  for (std::size_t const i : order) {
    if (!can_share(plan.jobs[i])) continue;
    job const& task = plan.jobs[i].task;
    for (std::string const& input : task.inputs) {
      std::tuple key{canonical_path(task.resolve(input)), depths[i], task.option("device").text(),
                     task.option("threads").if_count().value_or(0)};
      input_use& use = uses.try_emplace(std::move(key), input_use{i, uses.size()}).first->second;
      ++use.jobs;
      linked.join(i, use.first_job);
      inputs_of[i].push_back(&use);
    }
  }
  std::vector<team> teams;
  std::map<std::size_t, std::size_t> team_of_leader;
  // A job goes by its rarest input: a fine-tune, not the base.
  std::vector<std::pair<std::size_t, std::size_t>> rarest(plan.jobs.size());
  for (std::size_t const i : order) {
    for (input_use const* use : inputs_of[i]) rarest[i] = std::max(rarest[i], {SIZE_MAX - use->jobs, use->number});
    auto const [entry, is_new] = team_of_leader.try_emplace(linked.find(i), teams.size());
    (is_new ? teams.emplace_back() : teams[entry->second]).push_back(i);
  }
  for (team& jobs : teams)
    std::ranges::stable_sort(jobs, [&](std::size_t a, std::size_t b) { return rarest[a] < rarest[b]; });
  put_after_their_producers(teams, plan, depths);
  return teams;
}

}  // namespace gpudiff
