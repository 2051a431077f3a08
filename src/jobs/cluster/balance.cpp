#include "jobs/cluster/balance.hpp"

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

#include "core/disjoint_sets.hpp"
#include "io/paths.hpp"
#include "jobs/teams.hpp"

namespace gpudiff {
namespace {

/// An input that another job has yet to write is guessed to be as large as that job's last input.
std::vector<std::uint64_t> costs_of(run_plan const& plan) {
  constexpr std::uint64_t cost_of_any_job = 1 << 16;
  std::vector<std::uint64_t> cost(plan.jobs.size());
  for (std::size_t const i : plan.order) {
    cost[i] = cost_of_any_job + bytes_on_disk(plan.jobs[i].task);
    for (std::size_t const earlier : plan.jobs[i].after) {
      job const& producer = plan.jobs[earlier].task;
      if (!status_of(producer.resolve(producer.output())))
        cost[i] += std::min(cost[earlier] / producer.inputs.size(), std::uint64_t{1} << 42);
    }
  }
  return cost;
}

/// Jobs that go to one shard.
class job_groups {
 public:
  explicit job_groups(std::vector<std::uint64_t> costs) : sets_{costs.size()}, costs_{std::move(costs)} {}

  /// Unless they would then cost more than `limit`.
  void join(std::size_t joining, std::size_t kept, std::uint64_t limit) {
    joining = sets_.find(joining);
    kept = sets_.find(kept);
    if (joining == kept || costs_[joining] + costs_[kept] > limit) return;
    costs_[kept] += std::exchange(costs_[joining], 0);
    sets_.join(joining, kept);
  }

  /// The largest group first, each to the shard that has least. Returns the cost of the largest shard.
  std::uint64_t deal(run_plan& plan, unsigned count) {
    std::vector<std::size_t> groups(costs_.size());
    std::iota(groups.begin(), groups.end(), 0);
    std::ranges::stable_sort(groups, [&](std::size_t a, std::size_t b) { return costs_[a] > costs_[b]; });
    using load = std::pair<std::uint64_t, unsigned>;
    std::priority_queue<load, std::vector<load>, std::greater<>> loads;
    for (unsigned shard = 0; shard < count; ++shard) loads.emplace(0, shard);
    std::uint64_t largest = 0;
    for (std::size_t const group : groups) {
      auto const [bytes, shard] = loads.top();
      loads.pop();
      loads.emplace(bytes + costs_[group], plan.jobs[group].shard = shard);
      largest = std::max(largest, bytes + costs_[group]);
    }
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) plan.jobs[i].shard = plan.jobs[sets_.find(i)].shard;
    return largest;
  }

 private:
  disjoint_sets sets_;
  std::vector<std::uint64_t> costs_;  ///< of each group, at its leader
};

}  // namespace

void assign_shards(run_plan& plan, unsigned count) {
  job_groups needed{costs_of(plan)};
  for (std::size_t const i : plan.order) {
    for (std::size_t const earlier : plan.jobs[i].after) needed.join(i, earlier, UINT64_MAX);
  }
  std::uint64_t const best = needed.deal(plan, count);
  std::uint64_t const allowed = best + best / 10;
  std::vector<team> const teams = teams_of(plan, plan.order);
  // At a limit of zero nothing is joined, so this ends.
  for (std::uint64_t limit = allowed;; limit /= 2) {
    job_groups wanted = needed;
    for (team const& jobs : teams) {
      for (std::size_t i = 1; i < jobs.size(); ++i) wanted.join(jobs[i], jobs[i - 1], limit);
    }
    if (wanted.deal(plan, count) <= allowed) return;
  }
}

}  // namespace gpudiff
