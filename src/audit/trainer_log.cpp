#include "audit/progress.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/rules/quantile.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

using log_lines = std::span<value const>;

std::vector<double> logged(log_lines log, std::string_view key) {
  std::vector<double> found;
  for (value const& line : log) {
    std::optional<double> const number = number_or_numeral(line[key]);
    if (!number) continue;
    // Trainer's logging_nan_inf_filter logs a loss that is not finite as 0. A gradient norm alone may overflow in F16.
    bool const was_filtered =
        key == "loss" && *number == 0 && !std::isfinite(number_or_numeral(line["grad_norm"]).value_or(0));
    found.push_back(was_filtered ? std::numeric_limits<double>::quiet_NaN() : *number);
  }
  return found;
}

std::size_t size_of_last_quarter(std::size_t count) { return std::min(count, std::max<std::size_t>(3, count / 4)); }

/// The median of the last quarter: one batch is noisy, and the start is old news. NaN if any is not finite.
std::optional<double> level_of(std::vector<double> losses) {
  if (losses.empty()) return std::nullopt;
  if (!std::ranges::all_of(losses, [](double x) { return std::isfinite(x); }))
    return std::numeric_limits<double>::quiet_NaN();
  std::span const latest = std::span{losses}.last(size_of_last_quarter(losses.size()));
  std::ranges::sort(latest);
  return latest[(latest.size() - 1) / 2] / 2 + latest[latest.size() / 2] / 2;
}

/// The entries `before` these help to show the noise.
std::optional<loss_log> summary_of(std::vector<double> const& losses, std::span<double const> before) {
  constexpr std::size_t least_entries = 8;
  std::vector<double> all{before.end() - static_cast<std::ptrdiff_t>(std::min(before.size(), least_entries)),
                          before.end()};
  append(all, losses);
  if (losses.size() < 2 || all.size() < least_entries || !std::isfinite(level_of(all).value_or(0))) return std::nullopt;
  std::vector<double> changes;
  for (std::size_t i = 1; i < all.size(); ++i) changes.push_back(std::abs(all[i] - all[i - 1]));
  double peak = -HUGE_VAL;
  for (std::size_t i = 1; i < losses.size(); ++i) peak = std::max(peak, std::min(losses[i], losses[i - 1]));
  // Of normal noise, the median change is about one standard deviation, and a median has 1.25 times a mean's error.
  double const scatter = quantile(changes, 0.5, 0);
  return loss_log{scatter, 1.25 * scatter / std::sqrt(size_of_last_quarter(losses.size())), peak, losses.back()};
}

/// A policy's loss is only a penalty, which starts at zero.
bool starts_at_zero(std::vector<double> losses) {
  if (losses.empty()) return false;
  losses.resize(std::min<std::size_t>(losses.size(), 10));
  return std::abs(losses[0]) < 1e-4 || (std::abs(losses[0]) < 0.01 && losses[0] < quantile(losses, 0.75, 0));
}

/// The last evaluation. Of several data sets, the mean of their losses at that step.
void note_evaluation(log_lines log, double since, double step, trainer_record& trainer) {
  std::vector<double> losses;
  double last_step = since;
  for (value const& line : log) {
    for (auto const& [key, content] : line.members()) {
      std::optional<double> const number = key.starts_with("eval_") ? number_or_numeral(content) : std::nullopt;
      if (!number) continue;
      if (double const at = line["step"].if_number().value_or(0); at > last_step) {
        last_step = at;
        losses.clear();
        trainer.score.reset();
      }
      if (key == "eval_loss" || (key.ends_with("_loss") && line["eval_loss"].is_null())) losses.push_back(*number);
      if (!trainer.score && (key == "eval_accuracy" || key == "eval_f1" || key == "eval_matthews_correlation") &&
          std::isfinite(*number))
        trainer.score = number;
    }
  }
  for (double const loss : losses)
    trainer.evaluation_loss = trainer.evaluation_loss.value_or(0) + loss / static_cast<double>(losses.size());
  trainer.is_evaluation_recent = step - last_step <= (step - since) / 4;
}

}  // namespace

progress progress_of_trainer(value const& state, std::optional<double> previous_step) {
  std::optional<double> const step = state["global_step"].if_number();
  if (!step) return {};
  double const since = previous_step && *previous_step < *step
                           ? *previous_step
                           : *step - state["save_steps"].if_number().value_or(*step);
  log_lines const whole = state["log_history"].items();
  auto const first =
      std::ranges::find_if(whole, [&](value const& line) { return line["step"].if_number().value_or(0) > since; });
  log_lines const earlier{whole.begin(), first};
  log_lines const latest{first, whole.end()};
  progress found{step, level_of(logged(latest, "loss"))};
  trainer_record& trainer = found.trainer;
  for (char const* key : {"reward", "objective/scores"}) {
    std::array rewards{logged(latest, key), logged(earlier, key)};
    if (rewards[0].empty() && rewards[1].empty()) continue;
    trainer.is_loss_a_quality = false;
    if (std::optional<double> const reward = level_of(rewards[0]); std::isfinite(reward.value_or(0)))
      trainer.reward = reward;
    for (std::vector<double>& part : rewards) std::ranges::transform(part, part.begin(), std::negate{});
    trainer.log = summary_of(rewards[0], rewards[1]);
    return found;
  }
  trainer.is_loss_a_quality = !starts_at_zero(logged(whole, "loss"));
  trainer.log = summary_of(logged(latest, "loss"), logged(earlier, "loss"));
  if (trainer.is_loss_a_quality) note_evaluation(latest, since, *step, trainer);
  return found;
}

}  // namespace gpudiff::audit
