#include "rules/history.hpp"

#include <algorithm>
#include <cstdlib>

#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

template <typename T, std::size_t N>
void remember(std::array<T, N>& recent, T const& latest) {
  std::shift_right(recent.begin(), recent.end(), 1);
  recent[0] = latest;
}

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

void history::add(checkpoint_figures const& figures, steps const& moves) {
  if (last_) longest_gap_ = std::max(longest_gap_, step_number(figures.path) - step_number(last_->path));
  for (std::size_t i = 0; i < figures.tensors.size(); ++i) {
    tensor_history& own = tensors_[figures.tensors[i].name];
    ++own.checkpoints;
    own.largest_value = std::max(own.largest_value, figures.tensors[i].largest());
    remember(own.recent_largest, figures.tensors[i].largest());
    if (!moves[i]) continue;
    ++own.steps;
    own.largest_step = std::max(own.largest_step, moves[i]->rmse);
    remember(own.recent_steps, *moves[i]);
  }
  paths_by_digest_.emplace(figures.digest, figures.path);
  last_ = figures;
}

void history::restart_from(checkpoint_figures const& figures, steps const& /*moves*/) {
  tensors_.clear();
  add(figures, steps(figures.tensors.size()));
}

tensor_history const& history::of(std::string const& name) const {
  auto const found = tensors_.find(name);
  return found != tensors_.end() ? found->second : unseen_;
}

std::string const* history::find_digest(std::string const& digest) const {
  auto const found = paths_by_digest_.find(digest);
  return found != paths_by_digest_.end() ? &found->second : nullptr;
}

double history::gap_ratio(std::string const& path) const {
  if (!last_ || longest_gap_ <= 0) return 1;
  return std::max(1.0, (step_number(path) - step_number(last_->path)) / longest_gap_);
}

}  // namespace gpudiff::audit
