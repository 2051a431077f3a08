#pragma once

#include <functional>

#include "audit/rules/rules.hpp"
#include "engine/engine.hpp"
#include "models/model.hpp"
#include "report/report.hpp"

namespace gpudiff::audit {

/// What to audit and how, and what the audit needs of its caller. docs/audits.md explains the options.
struct audit_job {
  /// Paths are kept as given, for reports.
  std::vector<std::string> inputs;
  std::function<std::string(std::string_view path)> resolve;
  std::shared_ptr<store const> files;
  engine& runner;

  std::string root;
  bool follows_wrappers;
  thresholds limits;
  std::vector<std::string> ignored, accepted;
  double settle_seconds;
  std::string max_age;
  /// Where history is kept. Empty without --resume.
  std::string history_folder;
  /// The options that verdicts depend on. History is kept apart for each set of them.
  array settings;

  std::function<std::vector<tensor const*>(checkpoint const&)> select;
  /// Throws if the job would overwrite this input.
  std::function<void(input_file const&)> refuse_as_output;
  std::function<void(std::string)> warn;
};

/// Finds the runs among the job's inputs, measures their checkpoints and judges them.
report audit_runs(audit_job const& context);

}  // namespace gpudiff::audit
