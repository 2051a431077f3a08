#include "audit/rules/rules.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/rules/across_tensors.hpp"
#include "audit/rules/figures.hpp"
#include "audit/rules/quantile.hpp"
#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

constexpr double any_finite = std::numeric_limits<double>::max();
constexpr double largest_half = 65504;

/// A mask has -inf, or the lowest finite value, in many places or beside one other value.
bool holds_mask(tensor_figures const& t) {
  return t.nan == 0 && !t.has_positive_infinity &&
         (contains(t.name, "mask") || (t.inf < t.count() && (t.min == t.max || 4 * t.inf >= t.count())));
}

/// What the other tensors are like, and what they did in this step.
struct neighbourhood {
  double large_value;  ///< the upper quartile of their largest values so far
  double step;         ///< the median, among those that moved
  double large_step;   ///< the 90th percentile
  double jump;         ///< the median of their largest single changes
  double speed_up;     ///< the median of this step over the usual one
  double cosine;
};

neighbourhood survey(checkpoint_figures const& current, steps const& moves, history const& past) {
  std::vector<double> values;
  std::vector<double> sizes;
  std::vector<double> jumps;
  std::vector<double> speed_ups;
  std::vector<double> cosines;
  // Averages lag behind what they follow, and would halve every median.
  std::vector<std::size_t> const matrices = model_matrices(current.tensors);
  bool const skips_averages = !matrices.empty() && !is_average(current.tensors[matrices[0]]);
  for (std::size_t i = 0; i < current.tensors.size(); ++i) {
    tensor_figures const& t = current.tensors[i];
    if (!is_fractional(t.type) || is_volatile(t) || (skips_averages && is_average(t))) continue;
    tensor_history const& own = past.of(t.name);
    if (double const largest = own.checkpoints != 0 ? own.largest_value : t.largest(); largest > 0)
      values.push_back(largest);
    if (!moves[i] || moves[i]->changed == 0) continue;
    sizes.push_back(moves[i]->rmse);
    jumps.push_back(moves[i]->max_abs);
    cosines.push_back(moves[i]->cosine);
    if (own.usual_step() > 0) speed_ups.push_back(moves[i]->rmse / own.usual_step());
  }
  bool const alone = sizes.size() < 2;
  return {quantile(values, 0.75, 1),
          alone ? 0 : quantile(sizes, 0.5, 0),
          alone ? 0 : quantile(sizes, 0.9, 0),
          alone ? 0 : quantile(jumps, 0.5, 0),
          speed_ups.size() < 2 ? 1 : quantile(speed_ups, 0.5, 1),
          alone ? 1 : quantile(cosines, 0.67, 1)};
}

/// Everything known about one float tensor.
struct subject {
  tensor_figures const& now;
  tensor_figures const* before;
  std::optional<tensor_step> const& step;
  tensor_history const& past;
  neighbourhood const& others;
  double gap_ratio;
  thresholds const& limits;
  /// It gained zeros, as other matrices did.
  bool is_pruned;
};
using maybe_finding = std::optional<finding>;

maybe_finding non_finite(subject const& s) {
  if (s.now.nan == 0 && (s.now.inf == 0 || is_listed_as("observers", s.now.name))) return {};
  std::uint64_t const allowed = s.before != nullptr ? s.before->inf : holds_mask(s.now) ? s.now.inf : 0;
  if (s.now.nan == 0 && s.now.inf <= allowed) return {};
  return finding{rule::non_finite, s.now.name,
                 formatted("{} NaN and {} infinite of {}{}", with_commas(s.now.nan), with_commas(s.now.inf),
                           counted(s.now.count(), "value"),
                           s.before == nullptr ? ""
                           : allowed == 0      ? "; all were finite before"
                                               : formatted("; {} were infinite before", with_commas(allowed))),
                 any_finite};
}

maybe_finding zeroed(subject const& s) {
  if (s.before == nullptr || is_volatile(s.now)) return {};
  if (s.now.zeros == s.now.count() && s.before->zeros != s.before->count() && s.before->rms > 0) {
    return finding{rule::zeroed, s.now.name,
                   formatted("all {} are zero; their rms was {:.3g}", counted(s.now.count(), "value"), s.before->rms)};
  }
  if (!s.step || s.step->zero_run_length == 0 ||
      bytes_of(s.now.type, s.step->zero_run_length) < s.limits.zero_stretch_bytes)
    return {};
  return finding{
      rule::zeroed, s.now.name,
      formatted("{} in a row are zero, from element {}; the whole tensor had {} before",
                counted(s.step->zero_run_length, "value"), s.step->zero_run_start, counted(s.before->zeros, "zero"))};
}

maybe_finding magnitude(subject const& s) {
  double const largest = s.now.largest();
  if (s.past.checkpoints == 0) {
    // With no history, only a few values absurdly far beyond every neighbour count. A mask has many.
    double const limit = 1e5 * s.limits.magnitude_factor * s.others.large_value;
    bool const few_dominate = s.now.rms * std::sqrt(static_cast<double>(s.now.count())) < 2 * largest;
    if (largest <= limit || !few_dominate || is_volatile(s.now) || contains(s.now.name, "mask")) return {};
    return finding{
        rule::magnitude, s.now.name,
        formatted("it holds a value of size {:.3g}; other tensors reach about {:.3g}", largest, s.others.large_value),
        limit};
  }
  double const room_to_grow =
      s.past.is_settled() && s.gap_ratio < 3 ? std::min(s.others.jump, s.others.large_value) : s.others.large_value;
  double const limit =
      s.limits.magnitude_factor * std::max(s.past.largest_value, room_to_grow) * (is_volatile(s.now) ? 1000 : 1);
  if (largest <= limit || is_listed_as("observers", s.now.name)) return {};
  return finding{
      rule::magnitude, s.now.name,
      formatted("it holds a value of size {:.3g}; its largest so far was {:.3g}", largest, s.past.largest_value),
      limit};
}

/// A re-initialised or shuffled tensor keeps its size and loses its direction, which training never does in one step.
bool lost_its_direction(subject const& s) {
  bool const held_it = s.past.steps != 0 ? s.past.lowest_cosine() > 0.6 : s.others.cosine > 0.9;
  bool const others_hold_theirs = s.others.cosine > 0.6 && s.step->rmse >= s.others.step;
  bool const all_lost_it =
      s.others.cosine < 0.3 && s.past.steps >= 2 && s.past.lowest_cosine() > 0.9 && s.gap_ratio < 3;
  // What grows from almost nothing takes a new direction, but a settled tensor may be re-initialised to any size.
  bool const kept_its_size = s.now.rms < 2 * s.before->rms || (s.past.is_settled() && s.past.lowest_cosine() > 0.9 &&
                                                               s.now.rms > 2 * s.others.large_step);
  // A bias that is a few steps long turns round whenever its gradient does.
  bool const has_direction = s.now.dims.size() >= 2 || (s.before->rms > 5 * s.others.large_step &&
                                                        (s.past.steps == 0 || s.past.lowest_cosine() > 0.98));
  return has_direction && s.now.count() >= 64 && s.step->cosine < 0.3 && s.before->rms > 0 && held_it &&
         kept_its_size && (others_hold_theirs || all_lost_it);
}

/// A wrong scale leaves the direction alone, so it needs no history.
maybe_finding rescaled(subject const& s) {
  double const ratio = s.now.rms / s.before->rms;
  bool const had_its_size =
      s.now.dims.size() >= 2 && s.before->rms > 0 && s.others.cosine > 0.9 && s.step->rmse > 5 * s.others.step;
  if (!had_its_size || s.step->cosine < 0.98 || s.now.rms == 0 || std::max(ratio, 1 / ratio) < s.limits.spike_factor ||
      is_listed_as("born_zero", s.now.name))
    return {};
  return finding{rule::spike, s.now.name,
                 formatted("it is {:.3g} times its previous values, as under a wrong scale", ratio)};
}

/// One expert, or a few tokens, hardly move their tensor's own figures.
maybe_finding spike_in_parts(subject const& s) {
  part_steps const& parts = s.step->parts;
  if (parts.largest == 0 || is_average(s.now)) return {};
  std::string_view const noun = s.now.expert_rms.empty() ? "row" : "expert";
  double usual = 0;
  bool is_habit = false;
  for (tensor_step const& earlier : s.past.recent_steps) {
    usual = std::max(usual, earlier.parts.largest);
    is_habit = is_habit || earlier.parts.unrelated != 0;
  }
  if ((s.past.steps == 0 ? parts.replaced : parts.unrelated) != 0 && !is_habit) {
    return finding{
        rule::spike, s.now.name,
        formatted(
            "{} of {} unrelated to the previous values, as if re-initialised, zeroed or swapped; the first is {} {}",
            counted(parts.unrelated, noun), with_commas(s.now.dims[0]) + (parts.unrelated == 1 ? " is" : " are"), noun,
            parts.first_unrelated)};
  }
  double const expected = std::max(usual * std::max({1.0, s.others.speed_up, s.gap_ratio}), parts.large);
  if (usual == 0 || parts.largest <= s.limits.spike_factor * expected || parts.largest < s.before->rms) return {};
  return finding{rule::spike, s.now.name,
                 formatted("{} {} moved by {:.3g} (rms); the largest step of one is usually {:.3g}", noun,
                           parts.place_of_largest, parts.largest, usual)};
}

maybe_finding spike(subject const& s) {
  if (!s.step || s.step->changed == 0 || is_volatile(s.now) || s.is_pruned) return {};
  // An average that starts late has the whole way so far to catch up.
  if (is_average(s.now) && (s.past.strides < 2 || is_target(s.now.name))) return {};
  if (lost_its_direction(s)) {
    return finding{rule::spike, s.now.name,
                   formatted("it is unrelated to its previous values, as if re-initialised or shuffled: cosine {:.2f}, "
                             "usually {:.3f} or more",
                             s.step->cosine, s.past.lowest_cosine())};
  }
  double const factor = s.limits.spike_factor;
  double const moved = s.step->rmse;
  // Weights that barely move go in whole steps of their dtype.
  double const rounding =
      s.before->rms * (traits_of(s.now.type).block_bytes == 1 || is_blocked(s.now.type) ? 0x1p-3 : 0x1p-8);
  // What woke up shortly before a save has not shown its pace.
  double const usual = s.past.has_rested() && s.past.usual_step() > 0 ? std::max(s.past.usual_step(), s.others.step)
                                                                      : s.past.usual_step();
  bool const alone = usual > 0 ? moved > factor * usual * std::max(1.0, s.others.speed_up) &&
                                     moved > factor / 2 * s.others.step && (s.others.step > 0 || s.gap_ratio < 3)
                               : s.others.large_step > 0 && moved > factor * s.others.large_step;
  bool const together = s.past.steps >= 2 && s.past.largest_step > 0 && s.others.speed_up > factor &&
                        moved > factor * factor * s.past.largest_step * s.gap_ratio * s.gap_ratio &&
                        moved >= s.others.step;
  if (moved <= rounding || (!alone && !together)) {
    maybe_finding const found = rescaled(s);
    return found ? found : spike_in_parts(s);
  }
  return finding{rule::spike, s.now.name,
                 formatted("it moved by {:.3g} (rms); its usual step is {:.3g}, and other tensors moved by {:.3g}",
                           moved, usual, s.others.step)};
}

maybe_finding frozen(subject const& s) {
  auto const moved_widely = [&](tensor_step const& step) { return 2 * step.changed > s.now.count(); };
  if (!s.step || s.step->changed != 0 || !moved_widely(s.past.recent_steps[0]) ||
      !moved_widely(s.past.recent_steps[1]) || is_target(s.now.name) || is_listed_as("observers", s.now.name))
    return {};
  return finding{rule::frozen, s.now.name,
                 formatted("no value changed; it had been moving by {:.3g} (rms)", s.past.usual_step())};
}

maybe_finding half_overflow(subject const& s) {
  if (s.now.largest() <= largest_half || s.past.largest_value > largest_half || s.now.count() == 1 ||
      contains(s.now.name, "mask"))
    return {};
  return finding{rule::half_overflow, s.now.name,
                 formatted("it holds a value of size {:.6g}; F16 ends at 65504", s.now.largest()), largest_half};
}

std::string form_of(tensor_figures const& t) { return formatted("{} {}", name_of(t.type), shape_text(t.dims)); }

/// An observer is empty until it has seen its channels.
bool may_change_shape(tensor_figures const& before, tensor_figures const& now, expectations const& expected) {
  return has_grown_vocabulary(before, now, expected) || (before.count() <= 1 && is_listed_as("observers", now.name));
}

void check_structure(checkpoint_figures const& current, checkpoint_figures const* baseline, std::vector<finding>& out) {
  if (current.tensors.empty()) return out.push_back({rule::structure, {}, "it holds no weights"});
  for (std::size_t i = 0; i < current.tensors.size(); ++i) {
    tensor_figures const& t = current.tensors[i];
    tensor_figures const* const before = find_figures(baseline, t.name, i);
    if (t.count() == 0 && t.name.ends_with("weight")) {
      out.push_back({rule::structure, t.name, "it was saved empty, as when sharded weights are not gathered"});
    } else if (baseline != nullptr && (before == nullptr || before->type != t.type || before->dims != t.dims) &&
               (before == nullptr || !may_change_shape(*before, t, current.expected))) {
      out.push_back({rule::structure, t.name,
                     formatted("it is {}; in {} it was {}", form_of(t), file_name_of(baseline->path),
                               before != nullptr ? form_of(*before) : "absent")});
    }
  }
  if (baseline == nullptr) return;
  for (std::size_t i = 0; i < baseline->tensors.size(); ++i) {
    tensor_figures const& t = baseline->tensors[i];
    if (find_figures(&current, t.name, i) == nullptr)
      out.push_back({rule::structure, t.name,
                     formatted("it is missing; in {} it was {}", file_name_of(baseline->path), form_of(t))});
  }
}

/// Pruning zeroes some values of several matrices at once. Damage takes a stretch or a whole tensor, which has its
/// rule.
bool is_being_pruned(checkpoint_figures const& current, checkpoint_figures const* baseline) {
  return std::ranges::count_if(current.tensors, [&](tensor_figures const& t) {
           if (t.dims.size() < 2 || t.zeros == 0 || t.zeros == t.count()) return false;
           tensor_figures const* const before = find_figures(baseline, t.name);
           return before != nullptr && before->dims == t.dims && t.zeros > before->zeros + t.count() / 200;
         }) >= 2;
}

void check_optimizer(checkpoint_figures const& current, std::vector<finding>& out) {
  for (tensor_figures const& t : current.optimizer) {
    if (t.nan + t.inf != 0) {
      out.push_back({rule::optimizer, t.name,
                     formatted("{} NaN and {} infinite of {}; optimizer state is always finite", with_commas(t.nan),
                               with_commas(t.inf), counted(t.count(), "value")),
                     any_finite});
    } else if (t.min < 0 && (contains(t.name, "exp_avg_sq") || contains(t.name, "square_avg"))) {
      out.push_back({rule::optimizer, t.name,
                     formatted("a second moment is {:.3g}; a mean of squares cannot be negative", t.min)});
    }
  }
}

}  // namespace

tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name) {
  if (figures == nullptr) return nullptr;
  auto const found = std::ranges::partition_point(figures->tensors,
                                                  [&](tensor_figures const& t) { return natural_less(t.name, name); });
  return found != figures->tensors.end() && found->name == name ? &*found : nullptr;
}

tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name, std::size_t position) {
  bool const is_there =
      figures != nullptr && position < figures->tensors.size() && figures->tensors[position].name == name;
  return is_there ? &figures->tensors[position] : find_figures(figures, name);
}

std::vector<finding> judge(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                           history const& past, thresholds const& limits) {
  if (!current.problem.empty()) return {{rule::unreadable, {}, current.problem}};
  std::vector<finding> found;
  for (auto const& [tensor, record] : current.wrong_checksums) {
    found.push_back(
        {rule::unreadable, tensor,
         formatted("the ZIP record '{}' does not match its CRC-32 checksum: it changed after it was saved", record)});
  }
  check_structure(current, baseline, found);
  check_lora(current, baseline, moves, found);
  std::string const* const original = past.find_digest(current.digest);
  if (original != nullptr && !may_have_stood_still(current, past))
    found.push_back({rule::duplicate, {}, formatted("its weights equal those of {}", *original)});
  neighbourhood const others = survey(current, moves, past);
  double const gap_ratio = past.gap_ratio(current);
  bool const is_pruning = is_being_pruned(current, baseline);
  for (std::size_t i = 0; i < current.tensors.size() && original == nullptr; ++i) {
    tensor_figures const& t = current.tensors[i];
    if (!is_fractional(t.type) || t.count() == 0) continue;
    tensor_figures const* const before = find_figures(baseline, t.name, i);
    subject const s{t,      before,    moves[i], past.of(t.name),
                    others, gap_ratio, limits,   is_pruning && before != nullptr && t.zeros > before->zeros};
    for (auto const check : {non_finite, zeroed, magnitude, spike, frozen, half_overflow}) {
      if (maybe_finding result = check(s)) found.push_back(std::move(*result));
    }
  }
  check_optimizer(current, found);
  if (maybe_finding result = past.losses().judge(current)) found.push_back(std::move(*result));
  if (maybe_finding result = original == nullptr ? diverged_weights(current, moves, past,
                                                                    is_pruning || past.losses().is_vouched_for(current))
                                                 : std::nullopt)
    found.push_back(std::move(*result));
  return found;
}

}  // namespace gpudiff::audit
