#pragma once

#include <string>
#include <vector>

namespace emulation {

/// From when work was queued to when it had run, on a clock that ticks once for each such event.
struct interval {
  std::string what;  ///< "upload" or "kernel", or what a test noted
  void const* stream;
  long begin;
  long end;

  [[nodiscard]] bool overlaps(interval const& other) const { return begin < other.end && other.begin < end; }
};

void start_timeline();
std::vector<interval> stop_timeline();

long tick();
/// Ends an interval that began at a tick.
void note(char const* what, void const* stream, long begin);

}  // namespace emulation
