#include "ops/diff/rounding.hpp"

#include <algorithm>
#include <cmath>

namespace gpudiff {
namespace {

/// Against the smaller norm, so that half is as far off as twice.
bool is_within(kernels::pair_partial const& sums, double ratio, double slack) {
  return std::sqrt(sums.sum_dd) <= ratio * std::sqrt(std::min(sums.sum_aa, sums.sum_bb)) + slack;
}

std::optional<kernels::tolerance> rounding_of(tensor_pair const& pair) {
  precision const types = precision_of(pair);
  if (std::isnan(types.unit)) return std::nullopt;
  return kernels::tolerance{types.underflow, types.unit};
}

}  // namespace

pair_judge::pair_judge(compared_pair& entry, kernels::tolerance allowed, bool is_weighted)
    : entry_{entry},
      rounding_{rounding_of(entry.pair)},
      distance_{*entry.pair.a, *entry.pair.b, allowed == kernels::tolerance{} ? rounding_.value_or(allowed) : allowed} {
  if (rounding_ && allowed != kernels::tolerance{})
    beyond_rounding_ = std::make_unique<difference_measure>(*entry.pair.a, *entry.pair.b, *rounding_);
  if (has_quantized_side(entry.pair) && !std::isnan(expected_error(entry.pair)))
    lost_rows_ = std::make_unique<lost_rows_measure>(entry.pair, is_weighted);
}

scan_item& pair_judge::add_to(scan_plan& plan) {
  scan_item& item = plan.add(distance_);
  if (beyond_rounding_) item.add(*beyond_rounding_);
  if (lost_rows_) item.add(*lost_rows_);
  return item;
}

void pair_judge::conclude() const {
  entry_.found = distance_.found;
  tensor_pair const& pair = entry_.pair;
  entry_.is_learned = is_learned(*pair.a) && (pair.a->type == pair.b->type || is_learned(*pair.b));
  kernels::pair_partial& sums = entry_.found.sums;
  std::uint64_t const beyond_rounding = (beyond_rounding_ ? beyond_rounding_->found.sums : sums).changed;
  if (rounding_ && !beyond_rounding_) sums.changed = sums.unequal;
  if (sums.changed == 0) return;
  entry_.judged = sums.unequal_non_finite != 0 ? closeness::non_finite : closeness::apart;
  if (entry_.judged == closeness::non_finite || (!rounding_ && !lost_rows_)) return;

  precision const types = precision_of(entry_.pair);
  // Outliers can multiply the usual error, but no quantizer is off by a tensor's whole size.
  double const ratio = lost_rows_ ? std::min(0.9, 12 * types.usual) : 2 * types.unit;
  if (!is_within(sums, ratio, types.underflow * std::sqrt(static_cast<double>(entry_.found.count)))) return;
  if (lost_rows_) {
    entry_.excess = lost_rows_->excess(entry_.found).value_or("");
    entry_.may_hide_change = !lost_rows_->counts_strays();
  } else if (beyond_rounding != 0) {
    entry_.excess = counted(beyond_rounding, "value") + " moved further than rounding can";
  }
  if (entry_.excess.empty()) entry_.judged = closeness::rounded;
}

}  // namespace gpudiff
