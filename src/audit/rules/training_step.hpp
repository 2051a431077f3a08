#pragma once

#include "audit/rules/history.hpp"

namespace gpudiff::audit {

/// What the weights did between two saves. All that follows them is held against this.
struct training_step {
  /// They moved, and not much less than before.
  bool goes_on = false;
  /// Their pace has hardly risen in the last few saves.
  bool is_steady = false;
  /// A matrix that had been moving has stopped.
  bool has_new_rest = false;
  bool has_new_shapes = false;
  /// An evaluation shows that the model is as good as ever.
  bool is_vouched_for = false;
  /// For each shape of a weight, how many did not move.
  std::map<shape, std::size_t> resting{};
};

/// `model` has the weights of the first model alone, and `all` those beside it too.
training_step describe_step(checkpoint_figures const& model, steps const& model_moves, history const& past,
                            checkpoint_figures const& all, steps const& all_moves);

/// Averages and running statistics that stand still or leap. `current` and `past` are of the model, or of what is
/// beside it.
void check_followers(checkpoint_figures const& current, steps const& moves, history const& past,
                     training_step const& step, std::vector<finding>& out);

}  // namespace gpudiff::audit
