#include "audit/rules/across_tensors.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <span>

#include "audit/rules/figures.hpp"
#include "audit/rules/quantile.hpp"
#include "core/format.hpp"
#include "io/paths.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

finding divergence(std::string message) { return {rule::diverged, {}, std::move(message)}; }

/// How many times longer `now` is.
double length_ratio(interval then, interval now) {
  return then.length > 0 && now.length > 0 ? now.length / then.length : 1;
}

/// The most that earlier strides lead one to expect of `now`. Those over the most similar intervals count.
double expected_stride(std::span<stride const> earlier, interval now) {
  auto const mismatch = [&](stride const& s) { return std::abs(std::log2(length_ratio(s.over, now))); };
  double closest = std::numeric_limits<double>::infinity();
  for (stride const& s : earlier) closest = std::min(closest, mismatch(s));
  double most = 0;
  for (stride const& s : earlier) {
    if (mismatch(s) > closest + 2) continue;
    double const longer = length_ratio(s.over, now);
    // Training goes straight at most, and at random at least. Where saves thin out, the rate may be warming up too.
    double const warm_up = longer > 1 && s.over.middle > 0 ? std::clamp(now.middle / s.over.middle, 1.0, longer) : 1;
    most = std::max(most, s.size * (longer > 1 ? longer * warm_up : std::sqrt(longer)));
  }
  return most;
}

/// The less of a surprise a step is, the more of the weights it must have overwritten.
bool is_burst(double speed_up, double relative_step, bool is_pace_known) {
  return (speed_up >= 15 && relative_step >= 0.01) ||
         (is_pace_known && ((speed_up >= 8 && relative_step >= 0.25) || (speed_up >= 4 && relative_step >= 0.5)));
}

/// One entry for each matrix that moved and has a pace of its own.
struct matrix_steps {
  std::vector<double> over_recent, over_largest, over_rms, strides;

  [[nodiscard]] std::optional<finding> burst(std::string const& whose) const {
    if (strides.size() < 2) return {};  // One alone is a spike.
    double const speed_up = quantile(over_recent, 0.5, 0);
    double const relative = quantile(over_rms, 0.5, 0);
    // A warm restart goes back to a pace that the run has had before.
    if (quantile(over_largest, 0.5, 0) < 2.5 || !is_burst(speed_up, relative, quantile(strides, 0.5, 0) >= 2))
      return {};
    return divergence(
        formatted("{} moved {:.0f} times as far as usual, by {:.2g} of their rms, as after a burst in the "
                  "learning rate or the gradients",
                  whose, speed_up, relative));
  }
};

std::optional<finding> burst(checkpoint_figures const& current, steps const& moves, history const& past,
                             bool has_moves) {
  constexpr std::size_t least_matrices_of_a_part = 4;
  interval const now = past.interval_to(current);
  double const gap_ratio = past.gap_ratio(current);
  matrix_steps whole;
  std::map<std::string, matrix_steps> parts;
  for (std::size_t const i : model_matrices(current.tensors)) {
    tensor_figures const& t = current.tensors[i];
    tensor_figures const* const before = find_figures(past.last(), t.name, i);
    tensor_history const& own = past.of(t.name);
    // The first stride after a rest may cover only the end of its interval.
    if (before == nullptr || before->rms <= 0 || own.strides == 0 || (own.strides == 1 && own.steps > 1)) continue;
    // A tensor has moved at least as far as its rms has.
    double const moved = moves[i] ? moves[i]->rmse : has_moves ? 0 : std::abs(t.rms - before->rms);
    if (moved <= 0) continue;
    double const expected =
        expected_stride(std::span{own.recent_strides}.first(std::min(own.strides, own.recent_strides.size())), now);
    for (matrix_steps* group : {&whole, &parts[t.name.substr(0, t.name.find_first_of("./"))]}) {
      group->over_recent.push_back(moved / expected);
      group->over_largest.push_back(moved / (own.largest_step * gap_ratio));
      group->over_rms.push_back(moved / before->rms);
      group->strides.push_back(static_cast<double>(own.strides));
    }
  }
  if (std::optional<finding> found = whole.burst("the weights")) return found;
  for (auto const& [prefix, part] : parts) {
    if (part.strides.size() < least_matrices_of_a_part) continue;
    if (std::optional<finding> found = part.burst(formatted("the weights under '{}'", prefix))) return found;
  }
  return {};
}

using sketch_view = std::span<double const>;

double dot_of(sketch_view a, sketch_view b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double distance_of(sketch_view a, sketch_view b) {
  return std::sqrt(std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus{},
                                      [](double x, double y) { return (x - y) * (x - y); }));
}

double cosine_of(sketch_view a, sketch_view b) {
  double const lengths = std::sqrt(dot_of(a, a) * dot_of(b, b));
  return lengths > 0 ? dot_of(a, b) / lengths : 1;
}

/// The newest waypoints that have a sketch like the current one.
std::span<waypoint const> sketched_trail(checkpoint_figures const& current, history const& past) {
  if (!are_sketched_alike(current, *past.last())) return {};
  auto const gap = std::find_if(past.trail().rbegin(), past.trail().rend(),
                                [&](waypoint const& w) { return w.sketch.size() != current.sketch.size(); });
  return {gap.base(), past.trail().end()};
}

/// Between the sketches of the last few waypoints, the most recent first.
std::vector<stride> sketch_strides(std::span<waypoint const> trail, std::size_t most) {
  std::vector<stride> strides;
  for (std::size_t i = trail.size(); i > 1 && strides.size() < most; --i)
    strides.push_back({distance_of(trail[i - 1].sketch, trail[i - 2].sketch), trail[i - 1].pace.step.over});
  return strides;
}

/// How many saves before the last the nearest waypoint lies. Of a long run it tries ever fewer, so an audit stays
/// linear.
std::size_t age_of_nearest(sketch_view now, std::span<waypoint const> trail) {
  constexpr std::size_t all_tried = 32;
  double const growth = std::pow(static_cast<double>(trail.size()) / all_tried, 1.0 / 16);
  std::pair<double, std::size_t> nearest{std::numeric_limits<double>::infinity(), 1};
  for (std::size_t age = 1; age < trail.size();) {
    nearest = std::min(nearest, {distance_of(now, trail[trail.size() - 1 - age].sketch), age});
    auto const further = static_cast<std::size_t>(static_cast<double>(age) * growth);
    age = age < all_tried ? age + 1 : std::max(age + 1, std::min(further, trail.size() - 1));
  }
  return nearest.second;
}

std::optional<finding> retreat(sketch_view now, std::span<waypoint const> trail) {
  if (trail.size() < 2) return {};
  sketch_view const last = trail.back().sketch;
  // A few values that rounding flips to and fro tell nothing.
  auto const moved_buckets =
      std::inner_product(now.begin(), now.end(), last.begin(), std::size_t{0}, std::plus{}, std::not_equal_to{});
  if (2 * moved_buckets < now.size()) return {};
  auto const nearest = trail.end() - 1 - static_cast<std::ptrdiff_t>(age_of_nearest(now, trail));
  double const jump = distance_of(now, last);
  double const share = distance_of(now, nearest->sketch) / jump;
  // A converged model wanders about one place, in steps of one size.
  double usual = 0;
  for (stride const& s : sketch_strides(trail, 2)) usual = std::max(usual, s.size);
  // Undoing just the last step is a recovery from it.
  bool const undoes_one_step = nearest + 2 == trail.end();
  if (share >= (jump > 1.25 * usual ? 0.75 : undoes_one_step ? 0 : 0.1)) return {};
  return divergence(
      formatted("the weights went back, as after a restart or a rollback: their distance to {} is {:.2f} "
                "of that to {}",
                file_name_of(nearest->path), share, file_name_of(trail.back().path)));
}

std::optional<finding> fresh_start(sketch_view now, std::span<waypoint const> trail, double gap_ratio) {
  if (trail.empty() || gap_ratio >= 3) return {};
  sketch_view const last = trail.back().sketch;
  double const cosine = cosine_of(now, last);
  // With one checkpoint to go by, only a model that kept its size cannot just have outgrown its start.
  bool const held_direction = trail.size() >= 2 ? cosine_of(last, trail[trail.size() - 2].sketch) > 0.7
                                                : cosine < 0.2 && dot_of(now, now) < 1.5 * dot_of(last, last);
  if (cosine >= 0.3 || !held_direction) return {};
  return divergence(formatted("the weights are unrelated to those of {}, as if re-initialised: cosine {:.2f}",
                              file_name_of(trail.back().path), cosine));
}

/// A sketch does not tell a burst from layers that were unfrozen, so only the clearest count.
std::optional<finding> sketched_burst(sketch_view now, std::span<waypoint const> trail, interval over) {
  if (trail.size() < 3) return {};
  sketch_view const last = trail.back().sketch;
  double const jump = distance_of(now, last);
  double const expected = expected_stride(sketch_strides(trail, tensor_history::stride_memory), over);
  double const size = std::sqrt(dot_of(last, last));
  if (expected <= 0 || jump < 8 * expected || jump < 0.25 * size) return {};
  return divergence(
      formatted("by their sketches, the weights moved {:.0f} times as far as usual, by {:.2g} of their rms",
                jump / expected, jump / size));
}

/// Growth from a small start slows down, even during warm-up. A runaway's does not.
std::optional<finding> runaway(model_pace const& now, history const& past) {
  if (now.growth < least_runaway_growth || past.is_still_growing()) return {};
  auto const length = [&](model_pace const& pace) { return length_ratio(now.step.over, pace.step.over); };
  model_pace const* first = &now;
  double growth = now.growth;
  double duration = 1;
  std::size_t saves = 1;
  for (auto w = past.trail().rbegin(); w != past.trail().rend() && w->pace.growth >= least_runaway_growth; ++w) {
    first = &w->pace;
    growth *= first->growth;
    duration += length(*first);
    ++saves;
  }
  if (saves < 4 || growth < 6 || std::log(now.growth) < 0.85 * std::log(growth) / duration ||
      now.step.size < 3 * first->step.size / length(*first))
    return {};
  return divergence(formatted(
      "the weights are running away: their rms grew {:.1f} times in {} saves, in ever larger steps", growth, saves));
}

/// Weight decay shrinks a model from its first steps, and at a pace that the schedule changes slowly.
std::optional<finding> collapse(checkpoint_figures const& current, model_pace const& now, history const& past) {
  if (now.growth > 0.85 || past.trail().size() < 3) return {};
  auto const has_shrunk = [&](std::size_t i) {
    tensor_figures const* const before = find_figures(past.last(), current.tensors[i].name);
    return before != nullptr && current.tensors[i].rms < 0.9 * before->rms;
  };
  if (std::ranges::count_if(model_matrices(current.tensors), has_shrunk) < 2) return {};  // One alone is a spike.
  double fastest = 0;
  for (waypoint const& w : past.trail())
    fastest = std::max(fastest, -std::log(w.pace.growth) * length_ratio(w.pace.step.over, now.step.over));
  if (-std::log(now.growth) < 5 * fastest) return {};
  return divergence(
      formatted("the weights shrank to {:.2f} of their rms, as under far too much weight decay", now.growth));
}

}  // namespace

std::optional<finding> diverged_weights(checkpoint_figures const& current, steps const& moves, history const& past,
                                        bool is_explained) {
  if (past.last() == nullptr) return {};
  bool const has_moves = std::ranges::any_of(moves, [](auto const& move) { return move.has_value(); });
  std::span<waypoint const> const trail = sketched_trail(current, past);
  std::optional<finding> found = retreat(current.sketch, trail);
  if (!found && !is_explained) found = burst(current, moves, past, has_moves);
  // Where the steps are known, one large matrix must not speak for the model.
  model_pace const pace = past.pace_to(current, moves);
  if (!found && (!has_moves || pace.relative_step > 0.7))
    found = fresh_start(current.sketch, trail, past.gap_ratio(current));
  if (found || is_explained) return found;
  if (!has_moves) found = sketched_burst(current.sketch, trail, pace.step.over);
  if (!found) found = collapse(current, pace, past);
  return found ? found : runaway(pace, past);
}

bool may_have_stood_still(checkpoint_figures const& current, history const& past) {
  std::vector<waypoint> const& trail = past.trail();
  std::vector<std::size_t> const matrices = model_matrices(current.tensors);
  if (trail.size() < 2 || matrices.empty() || past.last()->digest != current.digest) return false;
  model_pace const& last = trail.back().pace;
  double const shorter = length_ratio(last.step.over, past.interval_to(current));
  double const before = trail[trail.size() - 2].pace.relative_step;
  double const expected =
      last.relative_step * shorter * (before > last.relative_step ? last.relative_step / before : 1);
  double fastest = 0;
  for (waypoint const& w : trail) fastest = std::max(fastest, w.pace.relative_step);
  double const rounding = current.tensors[matrices[0]].type == dtype::bf16 ? 0x1p-8 : 0x1p-11;
  return shorter <= 0.5 && last.relative_step > 0 && expected < std::max(rounding / 16, fastest / 1000);
}

}  // namespace gpudiff::audit
