#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/enum_names.hpp"

namespace gpudiff::audit {

enum class rule {
  unreadable,
  non_finite,
  structure,
  zeroed,
  magnitude,
  spike,
  duplicate,
  optimizer,
  frozen,
  half_overflow,
  diverged,
  stale,
  inconsistent,
  out_of_step,
  moments,
  stalled
};

constexpr std::array<std::string_view, 16> names_of_enum(rule /*tag*/) {
  return {"unreadable", "non_finite",    "structure", "zeroed", "magnitude",    "spike",       "duplicate", "optimizer",
          "frozen",     "half_overflow", "diverged",  "stale",  "inconsistent", "out_of_step", "moments",   "stalled"};
}

/// One error makes a checkpoint bad.
enum class severity { error, warning };

constexpr std::array<std::string_view, 2> names_of_enum(severity /*tag*/) { return {"error", "warning"}; }

constexpr severity severity_of(rule broken) {
  return broken == rule::frozen || broken == rule::half_overflow ? severity::warning : severity::error;
}

enum class verdict { good, bad, pending };

constexpr std::array<std::string_view, 3> names_of_enum(verdict /*tag*/) { return {"good", "bad", "pending"}; }

struct finding {
  audit::rule rule;
  std::optional<std::string> tensor;
  std::string message;
  /// The values at fault are those that are not within this size. The caller may look them up.
  std::optional<double> culprits_beyond{};
  /// Hindsight shows that the fault began this many good saves earlier.
  std::size_t saves_earlier = 0;

  [[nodiscard]] bool is_error() const { return severity_of(rule) == severity::error; }
};

}  // namespace gpudiff::audit
