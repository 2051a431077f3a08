#include "audit/rules/lineage.hpp"

#include <algorithm>
#include <limits>

#include "core/ranges.hpp"

namespace gpudiff::audit {
namespace {

bool is_changed_tensor(finding const& found) {
  return found.tensor && (found.rule == rule::zeroed || found.rule == rule::magnitude || found.rule == rule::spike ||
                          found.rule == rule::structure || found.rule == rule::inconsistent);
}

bool breaks(std::vector<finding> const& findings, rule broken) {
  return std::ranges::find(findings, broken, &finding::rule) != findings.end();
}

double squared_gap(std::vector<double> const& a, std::vector<double> const& b) {
  if (a.empty() || a.size() != b.size()) return std::numeric_limits<double>::infinity();
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

}  // namespace

bool is_new_start(record const& entry) {
  return entry.lacks.empty() && std::ranges::all_of(entry.findings, [](finding const& found) {
           return !found.is_error() || found.rule == rule::structure;
         });
}

lineage::lineage(track past, record const& ancestor, std::string key)
    : past_{std::move(past)}, ancestor_key_{std::move(key)}, is_new_start_{audit::is_new_start(ancestor)} {
  past_.restart_from(ancestor);
  inherit(ancestor);
}

void lineage::add(record const& descendant) {
  has_descendants_ = true;
  sketch_before_latest_ = latest_.figures.sketch;
  if (descendant.has_error()) {
    past_.restart_from(descendant);
  } else {
    past_.add(descendant);
  }
  inherit(descendant);
}

void lineage::inherit(record const& entry) {
  latest_ = entry;
  for (finding const& found : entry.findings) {
    rules_.insert(found.rule);
    if (is_changed_tensor(found)) changed_tensors_.insert(*found.tensor);
  }
}

bool lineage::is_nearer(checkpoint_figures const& current, checkpoint_figures const* good) const {
  if (good == nullptr) return false;
  return std::min(squared_gap(current.sketch, latest_.figures.sketch),
                  squared_gap(current.sketch, sketch_before_latest_)) < squared_gap(current.sketch, good->sketch);
}

bool lineage::surely_leads_to(record const& from_latest, record const& from_good, track const& good_past) const {
  checkpoint_figures const* const good = good_past.last();
  auto const shares = [&](rule broken) { return has(broken) && breaks(from_good.findings, broken); };
  if (std::ranges::any_of(std::array{rule::non_finite, rule::optimizer, rule::out_of_step}, shares)) return true;
  if (has(rule::out_of_step) && good_past.counters().is_behind(from_good.figures)) return true;
  if (shares(rule::duplicate) && from_good.figures.digest == latest_.figures.digest) return true;
  if (!from_good.lacks.empty() && from_good.lacks == latest_.lacks) return true;
  // What was rolled back to a good checkpoint lies nearer to that.
  if (has(rule::diverged)) return is_nearer(from_latest.figures, good) || breaks(from_good.findings, rule::non_finite);
  bool const is_lasting = has_descendants_ && !changed_tensors_.empty() && !has(rule::non_finite);
  return is_lasting && !from_latest.has_error() && is_nearer(from_latest.figures, good);
}

bool lineage::leads_to(record const& from_latest, record const& from_good, checkpoint_figures const* good) const {
  if (breaks(from_good.findings, rule::diverged) && (has(rule::diverged) || has(rule::duplicate) || has_descendants_))
    return from_latest.figures.sketch.empty() || is_nearer(from_latest.figures, good);
  return std::ranges::any_of(from_good.findings, [&](finding const& found) {
    if (found.rule == rule::moments || found.rule == rule::stalled) return has(found.rule);
    if (found.rule == rule::inconsistent) return changed_tensors_.contains(found.tensor.value_or(""));
    if (!is_changed_tensor(found) || !changed_tensors_.contains(*found.tensor)) return false;
    tensor_figures const* const now = find_figures(&from_latest.figures, *found.tensor);
    if (now != nullptr) {
      auto const i = static_cast<std::size_t>(now - from_latest.figures.tensors.data());
      if (from_latest.moves[i] && from_good.moves[i]) return from_latest.moves[i]->rmse < from_good.moves[i]->rmse;
    }
    return std::ranges::none_of(from_latest.findings,
                                [&](finding const& other) { return other.is_error() && other.tensor == found.tensor; });
  });
}

bool lineage::may_have_healed(checkpoint_figures const& next) const {
  // What the trainer holds in memory says nothing of state that it keeps saving stale.
  for (auto const& [name, value] : next.trainer.counters) {
    auto const before = latest_.figures.trainer.counters.find(name);
    if (has(rule::out_of_step) && before != latest_.figures.trainer.counters.end() && value == before->second)
      return false;
  }
  return next.trainer.loss_scale.value_or(2) > 1 && std::ranges::all_of(rules_, [](rule broken) {
           return severity_of(broken) == severity::warning ||
                  contains(std::array{rule::diverged, rule::spike, rule::out_of_step, rule::moments}, broken);
         });
}

void lineage::drop_inherited(std::vector<finding>& findings) const {
  // Nothing can be told of the steps of weights that are NaN, or that are still blowing up.
  bool const is_wild = (has(rule::non_finite) && breaks(findings, rule::non_finite)) ||
                       (has(rule::diverged) && breaks(findings, rule::diverged));
  std::erase_if(findings, [&](finding const& found) {
    switch (found.rule) {
      case rule::unreadable:
      case rule::structure: return false;
      case rule::zeroed: return has(rule::non_finite) && is_wild;
      case rule::inconsistent: return changed_tensors_.contains(found.tensor.value_or(""));
      case rule::magnitude:
      case rule::spike: return is_wild || changed_tensors_.contains(found.tensor.value_or(""));
      case rule::non_finite:
      case rule::half_overflow: return has(found.rule);
      default: return has(found.rule) || (has(rule::non_finite) && is_wild);
    }
  });
}

}  // namespace gpudiff::audit
