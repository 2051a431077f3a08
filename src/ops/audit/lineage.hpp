#pragma once

#include <set>

#include "ops/audit/track.hpp"

namespace gpudiff::audit {

/// A bad checkpoint, and those that went on from it. It tells its heirs from a run that did not, and their
/// inheritance from new damage.
class lineage {
 public:
  /// `past` is the history of the good checkpoints before `ancestor`.
  lineage(track past, record const& ancestor, std::string key);
  void add(record const& heir);

  [[nodiscard]] std::string const& ancestor_key() const { return ancestor_key_; }
  [[nodiscard]] record const& tip() const { return tip_; }
  [[nodiscard]] track const& past() const { return past_; }
  /// Training may go on soundly from it, as from a grown vocabulary or a reset layer.
  [[nodiscard]] bool is_new_start() const { return is_new_start_; }
  /// An heir may pass against the last good checkpoint, since a longer gap allows a longer step.
  [[nodiscard]] bool may_hide() const { return has_heirs_ || has(rule::diverged); }

  /// Whether figures and sketches alone show the descent, which saves a second read.
  /// `from_tip` is judged against the tip, and `from_good` against the stored figures of `good`.
  [[nodiscard]] bool surely_leads_to(record const& from_tip, record const& from_good,
                                     checkpoint_figures const* good) const;
  /// Whether it has a fault where the lineage has one, and is nearer there to the tip than to the good checkpoint.
  [[nodiscard]] bool leads_to(record const& from_tip, record const& from_good, checkpoint_figures const* good) const;

  void drop_inherited(std::vector<finding>& findings) const;

 private:
  void inherit(record const& entry);
  [[nodiscard]] bool has(rule broken) const { return rules_.contains(broken); }
  [[nodiscard]] bool is_nearer(checkpoint_figures const& current, checkpoint_figures const* good) const;

  track past_;
  record tip_;
  /// In case the tip is one damaged file among the heirs.
  std::vector<double> sketch_before_tip_;
  std::string ancestor_key_;
  bool is_new_start_;
  bool has_heirs_ = false;
  std::set<rule> rules_;
  std::set<std::string> changed_tensors_;
};

/// Whether its errors are all of a kind that training can go on from.
bool is_new_start(record const& entry);

}  // namespace gpudiff::audit
