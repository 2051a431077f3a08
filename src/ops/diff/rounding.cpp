#include "ops/diff/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "ops/diff/adapter_checks.hpp"
#include "ops/diff/local_error.hpp"
#include "ops/diff/precision.hpp"

namespace gpudiff {
namespace {

/// Against the smaller norm, so that half is as far off as twice.
bool is_within(kernels::pair_partial const& sums, double ratio, double slack) {
  return std::sqrt(sums.sum_dd) <= ratio * std::sqrt(std::min(sums.sum_aa, sums.sum_bb)) + slack;
}

/// For each pair, how many values differ by more than `allowed`.
std::vector<std::uint64_t> count_beyond(engine& runner, std::vector<compared_pair*> const& entries,
                                        kernels::tolerance allowed) {
  std::vector<std::uint64_t> counts(entries.size());
  scan_plan plan;
  plan.allowed = allowed;
  for (compared_pair const* entry : entries)
    plan.items.push_back({.inputs = {entry->pair.a, entry->pair.b}, .wanted = {.pair_sums = true}});
  plan.deliver = [&](std::size_t i, scan_result const& found) { counts[i] = found.pairs[0].changed; };
  runner.scan(plan);
  return counts;
}

}  // namespace

closeness judge_by_sums(compared_pair const& entry, std::span<kernels::pair_partial const> tiles) {
  kernels::pair_partial const& sums = entry.found.sums;
  if (sums.changed == 0) return closeness::equal;
  precision const types = precision_of(entry.pair);
  double const slack = types.underflow * std::sqrt(static_cast<double>(entry.found.count));
  if (std::isnan(types.usual)) return closeness::apart;
  if (!has_quantized_side(entry.pair))
    return is_within(sums, 2 * types.unit, slack) ? closeness::doubtful : closeness::apart;
  // Outliers can multiply the usual error, but no quantizer is off by a tensor's whole size.
  if (!is_within(sums, std::min(0.9, 12 * types.usual), slack)) return closeness::apart;
  bool const all_usual =
      std::all_of(tiles.begin(), tiles.end(), [&](auto const& tile) { return is_within(tile, 2 * types.usual, 0); });
  // A tensor of one tile costs little to read again.
  return all_usual && tiles.size() > 1 ? closeness::rounded : closeness::doubtful;
}

void find_new_non_finite(engine& runner, comparison& result) {
  std::vector<compared_pair*> entries;
  for (compared_pair& entry : result.compared) {
    if (entry.found.sums.changed != 0 && entry.found.sums.non_finite != 0) entries.push_back(&entry);
  }
  std::vector<std::uint64_t> const counts = count_beyond(runner, entries, {std::numeric_limits<double>::infinity(), 0});
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (counts[i] != 0) entries[i]->judged = closeness::non_finite;
  }
}

void settle_rounding(engine& runner, comparison& result, bool thorough) {
  std::map<std::pair<dtype, dtype>, std::vector<compared_pair*>> floats;
  std::vector<compared_pair*> quantized;
  for (compared_pair& entry : result.compared) {
    if (result.expected && result.expected->starts.contains(entry.pair.a->name) && entry.judged != closeness::doubtful)
      continue;
    if (entry.judged != closeness::doubtful && !(thorough && entry.judged == closeness::rounded)) continue;
    (has_quantized_side(entry.pair) ? quantized : floats[{entry.pair.a->type, entry.pair.b->type}]).push_back(&entry);
  }
  std::vector<std::pair<compared_pair*, std::optional<std::string>>> findings(quantized.size());
  bool const is_weighted = std::any_of(result.inputs.begin(), result.inputs.end(), [](model const& input) {
    return input.index->metadata.find("quantize.imatrix.file") != nullptr;
  });
  parallel_for(quantized.size(), runner.threads(), [&](std::size_t i) {
    findings[i] = {quantized[i], find_excess_error(runner, *quantized[i], is_weighted)};
  });
  for (auto const& [types, entries] : floats) {
    precision const limits = precision_of(entries[0]->pair);
    std::vector<std::uint64_t> const counts = count_beyond(runner, entries, {limits.underflow, limits.unit});
    for (std::size_t i = 0; i < entries.size(); ++i) {
      findings.emplace_back(entries[i], std::nullopt);
      if (counts[i] != 0) findings.back().second = counted(counts[i], "value") + " moved further than rounding can";
    }
  }
  for (auto const& [entry, excess] : findings) {
    entry->judged = excess ? closeness::apart : closeness::rounded;
    if (excess) result.excesses[entry] = *excess;
  }
}

}  // namespace gpudiff
