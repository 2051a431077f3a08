#include "engine/measures/difference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/engine.hpp"
#include "kernels/common/pair_sums.hpp"

namespace gpudiff {
namespace {

constexpr double not_defined = std::numeric_limits<double>::quiet_NaN();

double finite_count(difference const& d) { return static_cast<double>(d.count - d.sums.non_finite); }

}  // namespace

bool have_equal_values(engine& runner, tensor const& a, tensor const& b) {
  if (identity_of(a) == identity_of(b)) return true;
  if (a.dims != b.dims || !is_decodable(a.type) || !is_decodable(b.type)) return false;
  difference_measure distance{a, b};
  scan_plan plan;
  plan.add(distance);
  runner.scan(plan);
  return distance.found.sums.changed == 0;
}

void difference::merge(difference const& other) {
  count += other.count;
  kernels::pair_accumulator total{sums};
  total.merge({other.sums});
  sums = total.sums;
}

double difference::max_abs() const { return finite_count(*this) == 0 ? not_defined : sums.max_abs; }
double difference::mean_abs() const {
  return finite_count(*this) == 0 ? not_defined : sums.sum_abs / finite_count(*this);
}
double difference::rmse() const {
  return finite_count(*this) == 0 ? not_defined : std::sqrt(sums.sum_dd / finite_count(*this));
}
double difference::l2() const { return std::sqrt(sums.sum_dd); }

double difference::rel_l2() const {
  // F64 values past 1e154 overflow the sum of squares, and a difference must not look like zero for that.
  if (sums.sum_aa == 0 || (std::isinf(sums.sum_aa) && sums.sum_dd != 0)) return not_defined;
  return l2() / std::sqrt(sums.sum_aa);
}

double difference::cosine() const {
  long double const norms = std::sqrt(static_cast<long double>(sums.sum_aa) * sums.sum_bb);
  if (norms == 0 || !std::isfinite(norms)) return not_defined;
  return std::clamp(static_cast<double>(sums.sum_ab / norms), -1.0, 1.0);
}

}  // namespace gpudiff
