#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/progress.hpp"
#include "core/json.hpp"
#include "jobs/run_job.hpp"

namespace spdlog {
class logger;
}

namespace gpudiff {

/// Results go to stdout; logs and progress to stderr. Colour and the bar appear on a terminal only.
class console {
 public:
  explicit console(activity& watcher);
  console(console const&) = delete;
  console& operator=(console const&) = delete;
  ~console();

  /// Takes --json, --all, --quiet and --verbose from the command line.
  void configure(object const& options);

  run_environment& environment() { return environment_; }

  void log(log_level level, std::string const& message);
  void show(report const& result);
  void print(std::string_view text);
  /// Throws if stdout could not take everything.
  void finish();

 private:
  std::shared_ptr<spdlog::logger> logger_;
  std::optional<progress_bar> bar_;
  run_environment environment_;
  bool has_lost_reader_ = false;
  bool json_ = false;
  bool all_rows_ = false;
};

}  // namespace gpudiff
