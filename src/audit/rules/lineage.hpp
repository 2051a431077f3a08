#pragma once

#include <set>

#include "audit/rules/track.hpp"

namespace gpudiff::audit {

/// A bad checkpoint and its descendants: those that training went on to from it. It tells them from a run that was
/// rolled back, and the damage that they inherit from new damage.
class lineage {
 public:
  /// `past` is the history of the good checkpoints before `ancestor`.
  lineage(track past, record const& ancestor, std::string key);
  void add(record const& descendant);

  [[nodiscard]] std::string const& ancestor_key() const { return ancestor_key_; }
  [[nodiscard]] record const& latest() const { return latest_; }
  [[nodiscard]] track const& past() const { return past_; }
  /// Training may go on soundly from it, as from a new head.
  [[nodiscard]] bool is_new_start() const { return is_new_start_; }
  /// Whether the next checkpoint must be compared with the latest even if it passes against the last good one. A longer
  /// gap between saves allows a longer step, which could hide inherited damage.
  [[nodiscard]] bool needs_comparison_with_latest() const {
    return has_descendants_ || has(rule::diverged) || has(rule::out_of_step);
  }

  /// Whether figures and sketches alone show the descent, which saves a second read.
  /// `from_latest` is judged against the latest, and `from_good` against the stored figures of `good_past`.
  [[nodiscard]] bool surely_leads_to(record const& from_latest, record const& from_good, track const& good_past) const;
  /// Whether it has a fault where the lineage has one, and is nearer there to the latest than to the good checkpoint.
  [[nodiscard]] bool leads_to(record const& from_latest, record const& from_good, checkpoint_figures const* good) const;

  /// Whether training can heal all of its faults, and has gone on to `next`, so that a loss may show it.
  [[nodiscard]] bool may_have_healed(checkpoint_figures const& next) const;

  void drop_inherited(std::vector<finding>& findings) const;

 private:
  void inherit(record const& entry);
  [[nodiscard]] bool has(rule broken) const { return rules_.contains(broken); }
  [[nodiscard]] bool is_nearer(checkpoint_figures const& current, checkpoint_figures const* good) const;

  track past_;
  record latest_;
  /// In case the latest is one damaged file among the descendants.
  std::vector<double> sketch_before_latest_;
  std::string ancestor_key_;
  bool is_new_start_;
  bool has_descendants_ = false;
  std::set<rule> rules_;
  std::set<std::string> changed_tensors_;
};

/// Whether its errors are all of a kind that training can go on from.
bool is_new_start(record const& entry);

}  // namespace gpudiff::audit
