#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "audit/audit_job.hpp"
#include "audit/progress.hpp"
#include "audit/rules/record.hpp"
#include "audit/runs/series.hpp"

namespace gpudiff::audit {

/// A checkpoint that is open for an audit.
struct audit_input {
  checkpoint_figures figures;
  std::optional<file_format> format{};
  /// Its problem is the system's, such as a failed read, and no damage.
  bool problem_may_pass = false;
  std::vector<std::shared_ptr<checkpoint const>> indexes{};
  std::vector<tensor const*> weights{};
  std::vector<tensor const*> optimizer{};
  std::shared_ptr<std::deque<tensor>> renamed = std::make_shared<std::deque<tensor>>();
  /// From the input before it in its window.
  steps moves{};
  progress reached{};
  inventory holds{};
  std::vector<notice> notices{};

  [[nodiscard]] bool is_readable() const { return figures.problem.empty(); }
};

/// A damaged checkpoint gives an input with a problem, not an error.
/// Under --align auto, its weights take those of `usual_names` that they stand for, in natural order.
audit_input open_audit_input(audit_job const& context, save const& source, std::vector<std::string> const& usual_names);

/// Runs `action`. If it meets damage or a failed read, the input becomes unreadable with that problem.
void recording_failure(audit_input& subject, std::function<void()> const& action);

}  // namespace gpudiff::audit
