#include "audit/rules/across_tensors.hpp"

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

constexpr std::array<loss_margin, 3> loss_margins{{{1, 4, 0.5, 0.5, 1}, {2, 3, 0.2, 0.25, 0.4}, {3, 3, 2, 0.25, 0}}};

/// Once a rise is proved, a smaller excess shows where it began.
constexpr loss_margin hindsight{1, 3, 0.2, 0.25, 0};

/// The best of the earlier losses, if `current` and those just before it exceed that by the margin.
std::optional<double> best_exceeded(std::span<double const> losses, double current, loss_margin const& margin) {
  if (losses.size() < margin.saves) return {};
  std::span const earlier = losses.first(losses.size() + 1 - margin.saves);
  // One or two losses do not show their noise.
  if (earlier.size() < 3 && margin.absolute == 0) return {};
  double lowest = current;
  for (double const loss : losses.subspan(earlier.size())) lowest = std::min(lowest, loss);
  loss_curve const curve = curve_of(earlier);
  double const allowed =
      (earlier.size() < 3 ? 2 : 1) * std::max({margin.of_noise * curve.noise, margin.of_best * std::abs(curve.best),
                                               margin.of_progress * curve.progress, margin.absolute});
  return allowed > 0 && lowest > curve.best + allowed ? std::optional{curve.best} : std::nullopt;
}

}  // namespace

std::optional<finding> diverged_loss(checkpoint_figures const& current, history const& past) {
  if (!current.loss) return {};
  if (!std::isfinite(*current.loss)) {
    bool const was_reported = past.last() != nullptr && !std::isfinite(past.last()->loss.value_or(0));
    if (was_reported) return {};
    return finding{rule::diverged, {}, formatted("its loss is {}", std::isnan(*current.loss) ? "NaN" : "infinite")};
  }
  if (past.is_loss_still_rising()) return {};
  for (loss_margin const& margin : loss_margins) {
    std::optional<double> const best = best_exceeded(past.losses(), *current.loss, margin);
    if (!best) continue;
    return finding{rule::diverged,
                   {},
                   formatted("its loss is {:.4g}, far above the earlier best of {:.4g}{}", *current.loss, *best,
                             margin.saves > 1 ? formatted(" for {} saves in a row", margin.saves) : "")};
  }
  return {};
}

std::size_t saves_already_rising(std::span<double const> earlier, double current) {
  auto const is_exceeded = [&](loss_margin const& margin) {
    return best_exceeded(earlier, current, margin).has_value();
  };
  if (!std::isfinite(current) || std::ranges::none_of(loss_margins, is_exceeded)) return 0;
  std::size_t sound = earlier.size();
  while (sound > 0 && best_exceeded(earlier.first(sound - 1), earlier[sound - 1], hindsight)) --sound;
  return earlier.size() - sound;
}

}  // namespace gpudiff::audit
