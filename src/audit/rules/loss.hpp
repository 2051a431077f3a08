#pragma once

#include "audit/rules/figures.hpp"

namespace gpudiff::audit {

/// One figure at each save that has it, where lower is better.
struct loss_series {
  std::vector<double> values{};
  /// The number of each one's save.
  std::vector<std::size_t> saves{};
  /// It has risen at every save since a restart, which is still the same event. Only the latest value is kept then.
  bool is_still_rising = false;

  void add(std::optional<double> loss, std::size_t save);
};

/// The training and evaluation losses of the good checkpoints since the last restart.
class loss_history {
 public:
  void add(checkpoint_figures const& figures);
  /// The next one sets a new standard.
  void restart();

  /// A loss that is not finite, or that lies further above its earlier best than its noise explains.
  [[nodiscard]] std::optional<finding> judge(checkpoint_figures const& current) const;
  /// Whether an evaluation shows it to be as good as the best so far.
  [[nodiscard]] bool is_vouched_for(checkpoint_figures const& current) const;
  /// Likewise, or by its training loss in a run without evaluations.
  [[nodiscard]] bool is_as_good_as_before(checkpoint_figures const& current) const;

 private:
  [[nodiscard]] bool keeps_its_score(trainer_record const& current) const;
  [[nodiscard]] std::optional<finding> judge_evaluation(trainer_record const& current) const;
  [[nodiscard]] std::optional<finding> judge_training(checkpoint_figures const& current) const;

  loss_series training_, evaluation_;
  std::optional<double> best_score_;
  /// Of the latest log.
  std::optional<loss_log> log_;
  std::size_t saves_ = 0;
  bool was_finite_ = true;
};

}  // namespace gpudiff::audit
