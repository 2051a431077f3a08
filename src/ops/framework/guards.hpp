#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/enum_names.hpp"
#include "core/format.hpp"
#include "ops/framework/op.hpp"

namespace gpudiff {

/// A refusal that the user may override. docs/ops.md says what each stands against.
enum class guard {
  overflow,
  wrong_base,
  incomplete,
  default_scale,
  unmatched,
  non_finite,
  mixed_deltas,
  removal,
  packed,
  missing_files,
  misfit,
};

constexpr std::array<std::string_view, 11> names_of_enum(guard /*tag*/) {
  return {"overflow",     "wrong-base", "incomplete", "default-scale", "unmatched", "non-finite",
          "mixed-deltas", "removal",    "packed",     "missing-files", "misfit"};
}

/// What the user can do instead, with `{}` for the option that overrides the guard.
using remedy_pattern = fmt::format_string<std::string const&>;

/// Decides which guards a job passes: those that --override names and, with --force, the first other one that it meets.
class guard_overrides {
 public:
  explicit guard_overrides(job const& task) : task_{task} {}

  /// Throws the refusal, unless the guard is overridden or this is a dry run. Then it returns a warning.
  [[nodiscard]] std::string pass(guard met, std::string const& problem, remedy_pattern remedy);

 private:
  job const& task_;
  std::optional<guard> forced_;
};

}  // namespace gpudiff
