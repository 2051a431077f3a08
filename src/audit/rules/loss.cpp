#include "audit/rules/loss.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/format.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

struct loss_curve {
  double best;      ///< the lowest median of three in a row: one lucky batch sets no standard
  double progress;  ///< from the highest loss down to the best
  double noise;     ///< the highest bump that healed
};

loss_curve curve_of(std::span<double const> losses) {
  double const highest = *std::max_element(losses.begin(), losses.end());
  double best = losses.size() < 3 ? *std::min_element(losses.begin(), losses.end()) : highest;
  for (std::size_t i = 2; i < losses.size(); ++i) {
    auto const [low, high] = std::minmax(losses[i - 2], losses[i - 1]);
    best = std::min(best, std::clamp(losses[i], low, high));
  }
  std::span const recent = losses.last(std::min<std::size_t>(losses.size(), 32));
  double noise = 0;
  for (auto at = recent.begin() + 1; at < recent.end() - 1; ++at) {
    double const ground = std::max(*std::min_element(recent.begin(), at), *std::min_element(at + 1, recent.end()));
    noise = std::max(noise, *at - ground);
  }
  return {best, highest - best, noise};
}

/// The loss must exceed its best by each of these at so many saves in a row.
struct loss_margin {
  std::size_t saves;
  double of_noise, of_best, of_progress, absolute;
};

struct loss_limits {
  std::array<loss_margin, 3> margins;
  /// Once a rise is proved, a smaller excess shows where it began.
  loss_margin hindsight;
  /// The same data is used each time, so the lowest value is no luck.
  bool is_repeatable;
};

constexpr loss_limits training_limits{
    {{{1, 4, 0.5, 0.5, 1}, {2, 3, 0.2, 0.25, 0.4}, {3, 3, 2, 0.25, 0}}}, {1, 3, 0.2, 0.25, 0}, false};
constexpr loss_limits evaluation_limits{
    {{{1, 3, 0.12, 0.05, 0.2}, {2, 3, 0.06, 0.03, 0.1}, {2, 3, 1, 0.25, 0}}}, {1, 3, 0.05, 0.03, 0}, true};

/// The best of the earlier losses, if `current` and those just before it exceed that by the margin.
std::optional<double> best_exceeded(std::span<double const> losses, double current, loss_margin const& margin,
                                    bool is_repeatable) {
  if (losses.size() < margin.saves) return {};
  std::span const earlier = losses.first(losses.size() + 1 - margin.saves);
  // One or two losses do not show their noise.
  if (earlier.size() < 3 && margin.absolute == 0) return {};
  double lowest = current;
  for (double const loss : losses.subspan(earlier.size())) lowest = std::min(lowest, loss);
  loss_curve const curve = curve_of(earlier);
  double const best = is_repeatable ? std::ranges::min(earlier) : curve.best;
  double const allowed =
      (earlier.size() < 3 ? 2 : 1) * std::max({margin.of_noise * curve.noise, margin.of_best * std::abs(best),
                                               margin.of_progress * curve.progress, margin.absolute});
  return allowed > 0 && lowest > best + allowed ? std::optional{best} : std::nullopt;
}

std::string too_high(char const* what, double loss, double best) {
  return formatted("its {} is {:.4g}, far above the earlier best of {:.4g}", what, loss, best);
}

/// `save` is the number that `current` would get.
std::optional<finding> risen(loss_series const& past, std::size_t save, double current, loss_limits const& limits,
                             char const* what) {
  std::span<double const> const earlier = past.values;
  for (loss_margin const& margin : limits.margins) {
    std::optional<double> const best = best_exceeded(earlier, current, margin, limits.is_repeatable);
    if (!best || past.is_still_rising) continue;
    std::size_t sound = earlier.size();
    while (sound > 0 &&
           best_exceeded(earlier.first(sound - 1), earlier[sound - 1], limits.hindsight, limits.is_repeatable))
      --sound;
    return finding{.rule = rule::diverged,
                   .tensor = {},
                   .message = too_high(what, current, *best) +
                              (margin.saves > 1 ? formatted(" for {} saves in a row", margin.saves) : ""),
                   .saves_earlier = sound < earlier.size() ? save - past.saves[sound] : 0};
  }
  return {};
}

std::optional<double> training_figure(checkpoint_figures const& figures) {
  if (figures.trainer.reward) return -*figures.trainer.reward;
  return figures.trainer.is_loss_a_quality ? figures.loss : std::nullopt;
}

bool has_finite_losses(checkpoint_figures const& figures) {
  return std::isfinite(figures.loss.value_or(0)) && std::isfinite(figures.trainer.evaluation_loss.value_or(0));
}

}  // namespace

void loss_series::add(std::optional<double> loss, std::size_t save) {
  if (!loss || !std::isfinite(*loss)) return;
  bool const has_risen = !values.empty() && *loss > values.back();
  if (is_still_rising && (has_risen || saves.empty())) *this = {.is_still_rising = has_risen};
  is_still_rising = is_still_rising && has_risen;
  values.push_back(*loss);
  saves.push_back(save);
}

void loss_history::add(checkpoint_figures const& figures) {
  training_.add(training_figure(figures), saves_);
  evaluation_.add(figures.trainer.evaluation_loss, saves_++);
  best_score_ = std::max(best_score_, figures.trainer.score);
  log_ = figures.trainer.log;
  was_finite_ = has_finite_losses(figures);
}

void loss_history::restart() {
  // The last value stays only to be compared with the next.
  for (loss_series* series : {&training_, &evaluation_}) {
    series->saves.clear();
    series->is_still_rising = true;
  }
  best_score_.reset();
}

bool loss_history::keeps_its_score(trainer_record const& current) const {
  return current.score && best_score_ && *current.score >= *best_score_ - 0.02 * std::abs(*best_score_);
}

bool loss_history::is_vouched_for(checkpoint_figures const& current) const {
  std::optional<double> const loss = current.trainer.evaluation_loss;
  if (!loss || !current.trainer.is_evaluation_recent || evaluation_.saves.empty()) return false;
  double const best = std::ranges::min(evaluation_.values);
  return *loss <= best + std::max(curve_of(evaluation_.values).noise, 0.03 * std::abs(best)) ||
         keeps_its_score(current.trainer);
}

bool loss_history::is_as_good_as_before(checkpoint_figures const& current) const {
  if (!evaluation_.saves.empty()) return is_vouched_for(current);
  std::optional<double> const loss = training_figure(current);
  return loss && !training_.saves.empty() &&
         *loss <= std::min(curve_of(training_.values).best, training_.values.back());
}

std::optional<finding> loss_history::judge_evaluation(trainer_record const& current) const {
  // A classifier that grows too sure of itself has a rising loss, and is as accurate as before.
  if (!current.evaluation_loss || keeps_its_score(current)) return {};
  return risen(evaluation_, saves_, *current.evaluation_loss, evaluation_limits, "evaluation loss");
}

std::optional<finding> loss_history::judge_training(checkpoint_figures const& current) const {
  std::optional<double> const loss = training_figure(current);
  if (!loss || training_.saves.empty() || training_.is_still_rising) return {};
  char const* const what = current.trainer.reward ? "reward's negative" : "loss";
  if (auto found = risen(training_, saves_, *loss, training_limits, what)) return found;
  if (!current.trainer.log || !log_ || training_.values.size() < 3) return {};
  // A log shows how noisy the loss is, so one save is proof enough.
  loss_curve const curve = curve_of(training_.values);
  loss_log const& log = *current.trainer.log;
  double const size = std::abs(curve.best);
  if (*loss >
      curve.best + std::max({6 * log_->noise, 3 * log.noise, 3 * curve.noise, 0.3 * size, 0.2 * curve.progress}))
    return finding{rule::diverged, {}, too_high(what, *loss, curve.best)};
  bool const has_leapt =
      log.peak > curve.best + std::max({8 * log_->scatter, 4 * curve.noise, 0.5 * size, 0.5 * curve.progress});
  double const slack = std::max(0.05 * size, 0.05 * curve.progress);
  bool const is_back = *loss <= curve.best + std::max(3 * log_->noise, slack) &&
                       log.last <= curve.best + std::max(4 * log_->scatter, slack);
  if (!has_leapt || is_back) return {};
  return finding{
      rule::diverged,
      {},
      formatted("its {} leapt to {:.4g} since the save before, and is not back at {:.4g}", what, log.peak, curve.best)};
}

std::optional<finding> loss_history::judge(checkpoint_figures const& current) const {
  if (!has_finite_losses(current)) {
    if (!was_finite_) return {};
    bool const is_training = !std::isfinite(current.loss.value_or(0));
    double const loss = (is_training ? current.loss : current.trainer.evaluation_loss).value_or(0);
    return finding{
        rule::diverged,
        {},
        formatted("its {}loss is {}", is_training ? "" : "evaluation ", std::isnan(loss) ? "NaN" : "infinite")};
  }
  if (auto found = judge_evaluation(current.trainer)) return found;
  return is_vouched_for(current) ? std::nullopt : judge_training(current);
}

}  // namespace gpudiff::audit
