#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "rules/history.hpp"

namespace gpudiff::audit {

inline constexpr std::array rule_names{"unreadable", "non_finite", "structure", "zeroed", "magnitude",
                                       "spike",      "duplicate",  "optimizer", "frozen", "half_overflow"};

struct thresholds {
  double spike_factor;
  double magnitude_factor;
  std::uint64_t zero_stretch_bytes;
};

struct finding {
  std::string rule;
  std::optional<std::string> tensor;
  std::string message;
  /// The values at fault are those that are not within this size. The caller may look them up.
  std::optional<double> culprits_beyond{};

  [[nodiscard]] bool is_error() const { return rule != "frozen" && rule != "half_overflow"; }
};

/// Judges a checkpoint against the good ones before it. `moves` are from `baseline`, which is null for the first.
std::vector<finding> judge(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                           history const& past, thresholds const& limits);

/// Null if it has no such tensor.
tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name);

}  // namespace gpudiff::audit
