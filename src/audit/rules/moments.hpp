#pragma once

#include "audit/rules/training_step.hpp"

namespace gpudiff::audit {

/// The sizes of an optimizer's moments in the good checkpoints so far. Each expert of a stack is a series of its own.
class moment_history {
 public:
  void add(checkpoint_figures const& figures);
  /// `optimizer_steps` are those since the last good checkpoint, if they are known.
  void judge(checkpoint_figures const& current, training_step const& step, std::optional<double> optimizer_steps,
             std::vector<finding>& out) const;

  struct series {
    std::size_t saves = 0;
    /// The rms, the most recent first.
    std::array<double, 3> recent{};
    double largest = 0;
  };

 private:
  struct moment {
    shape dims;
    std::vector<series> parts;
  };
  std::unordered_map<std::string, moment> moments_;
};

}  // namespace gpudiff::audit
