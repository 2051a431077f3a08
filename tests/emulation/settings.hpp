#pragma once

#include <string>

namespace emulation {

/// From the environment; docs/gpu.md describes the variables.
struct settings {
  /// Zero runs stream work as late as is legal. Any other seed gives each stream a thread with random delays.
  unsigned seed = 0;
  int devices = 1;
  std::string fault;
  /// How many calls succeed before the fault strikes.
  long fault_after = 0;
  /// The numbers of the cards whose memory is taken.
  std::string full;
  bool traces = false;
};

settings const& current_settings();

/// Whether the fault of this name strikes now. Once it has, it always does.
bool strikes(char const* fault);

/// Ends the process: the program did something that is undefined on a GPU.
[[noreturn]] void report_bug(char const* what);

}  // namespace emulation
