#pragma once

#include <string>
#include <string_view>

/// gpudiff as a library. Jobs and reports are the JSON of docs/manifest.md and docs/ops.md.
/// Calls may run on several threads at once. They print nothing, and report failures in their result.
namespace gpudiff {

struct result {
  /// As the command's: 0 done, 1 a check failed, 2 something could not be done.
  int exit_status = 0;
  /// A job's report or a manifest's summary, as JSON. Empty if there is none.
  std::string report;
  /// Why there is no report.
  std::string error;
};

/// Runs one job, such as {"op": "diff", "inputs": ["a", "b"]}. Paths are relative to `folder`, else the current one.
/// `~` and `${VAR}` expand as in a manifest.
result run_job(std::string_view job_json, std::string const& folder = {});

/// Runs a manifest and writes its reports and summary.
result run_manifest(std::string_view manifest_json, std::string const& folder = {}, bool resume = false);

/// Such as "0.1.0".
char const* version() noexcept;

}  // namespace gpudiff
