#pragma once

#include <set>

#include "audit/rules/training_step.hpp"

namespace gpudiff::audit {

/// What a trainer counted in the good checkpoints so far: steps, its loss scale, and the files of its ranks.
class counter_history {
 public:
  void add(checkpoint_figures const& figures);
  void judge(checkpoint_figures const& current, training_step const& step, std::vector<finding>& out) const;

  /// Whether a counter is behind where its pace would have taken it, however little.
  [[nodiscard]] bool is_behind(checkpoint_figures const& current) const;
  /// The most steps that an optimizer has taken since the last good checkpoint. None if one started again.
  [[nodiscard]] std::optional<double> optimizer_steps_to(checkpoint_figures const& current) const;

 private:
  struct counter {
    double value = 0;
    /// For each of the run's steps, in the last interval and the one before. 0 if that is not known.
    double rate = 0, earlier_rate = 0;
    /// It has gone back or stood still in a good save, so that is its way.
    bool is_irregular = false;
  };

  void judge_counters(checkpoint_figures const& current, training_step const& step, std::vector<finding>& out) const;
  void judge_shares(checkpoint_figures const& current, std::vector<finding>& out) const;

  std::map<std::string, counter> counters_;
  std::optional<double> step_, loss_scale_;
  std::size_t moments_ = 0;
  /// For each rank's file, the save that first had each of its contents.
  std::map<std::string, std::map<std::string, std::string>> shares_;
};

}  // namespace gpudiff::audit
