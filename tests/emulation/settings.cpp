#include "tests/emulation/settings.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace emulation {
namespace {

std::string variable(char const* name, char const* fallback) {
  char const* const text = std::getenv(name);
  return text != nullptr ? text : fallback;
}

settings read_settings() {
  settings read;
  read.seed = static_cast<unsigned>(std::stoul(variable("GPUDIFF_EMULATION_SEED", "0")));
  read.devices = std::stoi(variable("GPUDIFF_EMULATION_DEVICES", "1"));
  read.full = variable("GPUDIFF_EMULATION_FULL", "");
  read.traces = !variable("GPUDIFF_EMULATION_TRACE", "").empty();
  std::string const fault = variable("GPUDIFF_EMULATION_FAULT", "");
  std::size_t const colon = fault.find(':');
  read.fault = fault.substr(0, colon);
  if (colon != std::string::npos) read.fault_after = std::stol(fault.substr(colon + 1));
  if (char const* const visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // As the driver does: the list ends at its first entry that is no device.
    int listed = 0;
    for (char const* entry = visible; *entry >= '0' && *entry < '0' + read.devices; entry += entry[1] == ',' ? 2 : 1)
      ++listed;
    read.devices = std::min(read.devices, listed);
  }
  return read;
}

}  // namespace

settings const& current_settings() {
  static settings const read = read_settings();
  return read;
}

bool strikes(char const* fault) {
  static std::atomic<long> calls = 0;
  return current_settings().fault == fault && calls++ >= current_settings().fault_after;
}

void report_bug(char const* what) {
  std::fprintf(stderr, "CUDA emulation: %s\n", what);
  std::abort();
}

}  // namespace emulation
