#pragma once

#include <atomic>
#include <string>
#include <vector>

namespace gpudiff {

struct process_result {
  int exit_status;
  std::string output;
};

/// Runs a program from the PATH, without a shell, and captures its stdout. Once `stop` is set, it is terminated.
process_result run_process(std::vector<std::string> command, std::atomic<bool> const& stop);

}  // namespace gpudiff
