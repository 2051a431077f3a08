#include "ops/diff/comparison.hpp"

#include <cmath>

#include "ops/diff/precision.hpp"

namespace gpudiff {

void find_swaps(engine& runner, comparison& result) {
  constexpr double far_apart = 0.05;
  constexpr std::size_t most_probes = 2000;
  constexpr std::uint64_t probe_values = 4096;
  std::map<shape, std::multimap<double, compared_pair*>> by_norm_of_a;
  for (compared_pair& entry : result.compared) {
    if (entry.is_learned && entry.found.rel_l2() > far_apart && entry.why.cause == cause_kind::none &&
        is_real(entry.pair.a->type))
      by_norm_of_a[entry.pair.a->dims].emplace(entry.found.sums.sum_aa, &entry);
  }
  std::deque<tensor> starts;
  std::deque<difference_measure> probes;
  std::vector<std::pair<compared_pair*, compared_pair const*>> tried;
  auto const start_of = [&](tensor const* whole) -> tensor const& {
    return starts.emplace_back(
        tensor{{whole->name, whole->type, {std::min(whole->count(), probe_values)}, whole->packed_as}, whole->where});
  };
  for (auto const& [dims, alike] : by_norm_of_a) {
    for (auto const& [norm, entry] : alike) {
      double const noise = std::fmax(expected_error(entry->pair), 0);
      double const own = entry->found.sums.sum_bb;
      double const slack = own * (1e-10 + 2 * noise * (noise + 8 / std::sqrt(static_cast<double>(entry->found.count))));
      for (auto at = alike.lower_bound(own - slack);
           at != alike.end() && at->first <= own + slack && probes.size() < most_probes; ++at) {
        if (at->second == entry) continue;
        probes.emplace_back(start_of(at->second->pair.a), start_of(entry->pair.b));
        tried.emplace_back(entry, at->second);
      }
    }
  }
  runner.scan(plan_of(probes));
  for (std::size_t i = 0; i < probes.size(); ++i) {
    auto const [entry, other] = tried[i];
    if (probes[i].found.rel_l2() <= std::min(2 * std::fmax(expected_error(entry->pair), 0), entry->found.rel_l2() / 4))
      entry->why = {cause_kind::swapped, "B has the values that A has as " + other->pair.a->name};
  }
}

}  // namespace gpudiff
