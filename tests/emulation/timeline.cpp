#include "tests/emulation/timeline.hpp"

#include <atomic>

namespace emulation {
namespace {

/// Fixed storage, filled without allocating: the runtime's own memory traffic must stay invisible to TSan.
struct recording {
  struct entry {
    char const* what;
    void const* stream;
    long begin, end;
  };
  static constexpr long capacity = 4096;

  std::atomic<bool> is_on = false;
  std::atomic<long> clock = 0;
  std::atomic<long> size = 0;
  entry entries[capacity];
};

recording timeline;

}  // namespace

void start_timeline() {
  timeline.size = 0;
  timeline.is_on = true;
}

std::vector<interval> stop_timeline() {
  timeline.is_on = false;
  std::vector<interval> intervals;
  for (long i = 0; i < timeline.size && i < recording::capacity; ++i) {
    recording::entry const& entry = timeline.entries[i];
    intervals.push_back({entry.what, entry.stream, entry.begin, entry.end});
  }
  return intervals;
}

long tick() { return ++timeline.clock; }

void note(char const* what, void const* stream, long begin) {
  if (!timeline.is_on) return;
  if (long const slot = timeline.size++; slot < recording::capacity)
    timeline.entries[slot] = {what, stream, begin, tick()};
}

}  // namespace emulation
