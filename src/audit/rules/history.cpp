#include "audit/rules/history.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "audit/rules/figures.hpp"
#include "audit/rules/quantile.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

/// The largest number in a name is its step: "epoch=3-step=4000".
double step_number(std::string const& path) {
  std::string const name = file_name_of(path);
  double largest = 0;
  for (std::size_t at = name.find_first_of("0123456789"); at != std::string::npos;
       at = name.find_first_of("0123456789", name.find_first_not_of("0123456789", at))) {
    bool const is_fraction = at >= 2 && name[at - 1] == '.' && name[at - 2] >= '0' && name[at - 2] <= '9';
    if (!is_fraction) largest = std::max(largest, static_cast<double>(std::strtoull(&name[at], nullptr, 10)));
  }
  return largest;
}

}  // namespace

double tensor_history::usual_step() const {
  double most = 0;
  for (tensor_step const& step : recent_steps) most = std::max(most, step.rmse);
  return most;
}

double tensor_history::lowest_cosine() const {
  double lowest = 1;
  for (tensor_step const& step : recent_steps) lowest = std::min(lowest, step.cosine);
  return lowest;
}

bool tensor_history::is_settled() const {
  return checkpoints >= memory && largest_step > 0 && largest_value < 2 * recent_largest.back();
}

bool tensor_history::has_rested() const {
  return std::any_of(recent_steps.begin(), recent_steps.begin() + std::min(steps, memory),
                     [](tensor_step const& step) { return step.changed == 0; });
}

void history::add(checkpoint_figures const& figures, steps const& moves) {
  model_pace const pace = pace_to(figures, moves);
  longest_gap_ = std::max(longest_gap_, pace.step.over.length);
  for (std::size_t i = 0; i < figures.tensors.size(); ++i) {
    tensor_history& own = tensors_[figures.tensors[i].name];
    ++own.checkpoints;
    own.largest_value = std::max(own.largest_value, figures.tensors[i].largest());
    remember(own.recent_largest, figures.tensors[i].largest());
    if (!moves[i]) continue;
    ++own.steps;
    own.largest_step = std::max(own.largest_step, moves[i]->rmse);
    remember(own.recent_steps, *moves[i]);
    own.has_paused = own.has_paused || (moves[i]->changed == 0 && own.strides != 0);
    if (moves[i]->rmse <= 0) continue;
    ++own.strides;
    remember(own.recent_strides, stride{moves[i]->rmse, pace.step.over});
  }
  if (last_ && !last_->sketch.empty() && !are_sketched_alike(*last_, figures)) trail_.clear();
  trail_.push_back({figures.path, pace, figures.sketch});
  still_growing_ = still_growing_ && pace.growth >= least_runaway_growth;
  losses_.add(figures);
  paths_by_digest_.emplace(figures.digest, figures.path);
  last_ = figures;
}

void history::restart_from(checkpoint_figures const& figures, steps const& /*moves*/) {
  // The new pace may be any: the rate may have been raised for good.
  tensors_.clear();
  trail_.clear();
  bool const had_grown = pace_to(figures, steps(figures.tensors.size())).growth >= least_runaway_growth;
  losses_.restart();
  last_.reset();
  add(figures, steps(figures.tensors.size()));
  still_growing_ = had_grown;
}

tensor_history const& history::of(std::string const& name) const {
  auto const found = tensors_.find(name);
  return found != tensors_.end() ? found->second : unseen_;
}

std::string const* history::find_digest(std::string const& digest) const {
  auto const found = paths_by_digest_.find(digest);
  return found != paths_by_digest_.end() ? &found->second : nullptr;
}

interval history::interval_to(checkpoint_figures const& next) const {
  if (!last_) return {};
  bool const are_recorded = last_->step && next.step;
  double const from = are_recorded ? *last_->step : step_number(last_->path);
  double const to = are_recorded ? *next.step : step_number(next.path);
  return to > from ? interval{to - from, (from + to) / 2} : interval{};
}

double history::gap_ratio(checkpoint_figures const& next) const {
  return longest_gap_ > 0 ? std::max(1.0, interval_to(next).length / longest_gap_) : 1;
}

model_pace history::pace_to(checkpoint_figures const& next, steps const& moves) const {
  std::vector<double> sizes;
  std::vector<double> relative_sizes;
  std::vector<double> growths;
  for (std::size_t const i : model_matrices(next.tensors)) {
    tensor_figures const& t = next.tensors[i];
    tensor_figures const* const before = find_figures(last(), t.name, i);
    if (before == nullptr || before->rms <= 0 || !std::isfinite(before->rms)) continue;
    if (t.rms != before->rms) growths.push_back(t.rms / before->rms);
    if (!moves[i] || moves[i]->rmse <= 0) continue;
    sizes.push_back(moves[i]->rmse);
    relative_sizes.push_back(moves[i]->rmse / before->rms);
  }
  return {{quantile(sizes, 0.5, 0), interval_to(next)}, quantile(relative_sizes, 0.5, 0), quantile(growths, 0.5, 1)};
}

bool are_sketched_alike(checkpoint_figures const& a, checkpoint_figures const& b) {
  if (a.sketch.empty() || a.sketch.size() != b.sketch.size()) return false;
  std::vector<std::size_t> const in_a = model_matrices(a.tensors);
  std::vector<std::size_t> const in_b = model_matrices(b.tensors);
  return std::equal(in_a.begin(), in_a.end(), in_b.begin(), in_b.end(),
                    [&](std::size_t i, std::size_t j) { return a.tensors[i].dims == b.tensors[j].dims; });
}

}  // namespace gpudiff::audit
