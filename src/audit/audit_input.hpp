#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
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
  /// The plain numbers of its training state, each under its file's name.
  std::vector<std::pair<std::string, double>> numbers{};
  expectations expected{};
  inventory holds{};
  std::vector<notice> notices{};

  [[nodiscard]] bool is_readable() const { return figures.problem.empty(); }
};

/// A damaged checkpoint gives an input with a problem, not an error.
/// Under --align auto, its weights take those of `usual_names` that they stand for, in natural order.
audit_input open_audit_input(audit_job const& context, save const& source, std::vector<std::string> const& usual_names);

/// Runs `action`. If it meets damage or a failed read, the input becomes unreadable with that problem.
void recording_failure(audit_input& subject, std::function<void()> const& action);

/// Opens all that a checkpoint holds: first the model's weights, then what lies beside them in its files and folders.
void open_contents(audit_job const& context, save const& source, audit_input& subject);

/// Reads a window of a run once, for every figure and for each step from one readable input to the next.
/// The first `known` already have their figures.
void measure_window(audit_job const& context, std::span<audit_input* const> window, std::size_t known);

/// The fingerprint of each file that one of several ranks wrote, from its checksums or else its tensors' figures.
std::map<std::string, rank_share> shares_of_ranks(audit_input const& subject);

/// What the sums of a pair's parts, of `part_values` values each, say of their steps.
part_steps steps_of_parts(std::span<kernels::row_sums const> parts, std::uint64_t part_values);

// What needs the places of values, which a scan does not keep. Each reads only the few tensors that call for it.

/// Reads again the tensors that have infinities and no NaN, to see whether any is positive.
void find_positive_infinities(audit_input& subject);

/// Reads again only the tensors that gained zeros, to see whether those lie in one stretch.
void find_zero_runs(audit_input const& baseline, audit_input& current, thresholds const& limits);

/// Adds to a finding where its first few values are.
void locate_culprits(audit_input const& current, finding& found);

}  // namespace gpudiff::audit
