#pragma once

#include "audit/rules/counters.hpp"
#include "audit/rules/moments.hpp"
#include "audit/rules/record.hpp"

namespace gpudiff::audit {

/// The history of a line of checkpoints. The model has its own, so that an EMA beside it does not blur its figures.
class track {
 public:
  void add(record const& entry);
  void restart_from(record const& entry);

  /// The model of its last checkpoint, or null.
  [[nodiscard]] checkpoint_figures const* last() const { return model_.last(); }
  /// The parts that its last two checkpoints had, and this one has not.
  [[nodiscard]] std::vector<std::string> lacking(inventory const& holds) const;

  [[nodiscard]] loss_history const& losses() const { return model_.losses(); }
  [[nodiscard]] counter_history const& counters() const { return counters_; }

  /// `before` stands in for its last checkpoint, where the moves are from another.
  [[nodiscard]] std::vector<finding> judge(record const& current, thresholds const& limits,
                                           record const* before = nullptr) const;

 private:
  history model_, beside_;
  counter_history counters_;
  moment_history moments_;
  std::set<std::string> last_parts_, usual_parts_;
};

}  // namespace gpudiff::audit
