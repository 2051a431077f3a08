#include "io/cpu_count.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

std::string read_or_empty(std::string const& path) {
  try {
    return status_of(path) ? read_whole_file(path, 1 << 16) : std::string{};
  } catch (error const&) {
    return {};
  }
}

/// Reads "QUOTA PERIOD". No limit is spelled "max" or "-1".
std::optional<unsigned> parse_quota(std::string const& text) {
  char* rest = nullptr;
  long long const quota = std::strtoll(text.c_str(), &rest, 10);
  long long const period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<unsigned>((quota + period - 1) / period);
}

}  // namespace

std::optional<unsigned> cgroup_cpu_quota(std::string const& membership, std::string const& mount) {
  std::optional<unsigned> tightest;
  for (std::string const& line : split(membership, '\n')) {
    std::vector<std::string> const fields = split(line, ':');
    if (fields.size() < 3) continue;
    std::vector<std::string> const controllers = split(fields[1], ',');
    bool const unified = fields[1].empty();
    if (!unified && !contains(controllers, "cpu")) continue;
    std::string folder = unified ? mount : mount + "/cpu";
    for (std::string const& part : split(fields[2], '/')) {
      folder = join_path(folder, part);
      std::optional<unsigned> const quota = parse_quota(unified ? read_or_empty(folder + "/cpu.max")
                                                                : read_or_empty(folder + "/cpu.cfs_quota_us") + " " +
                                                                      read_or_empty(folder + "/cpu.cfs_period_us"));
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

unsigned usable_cpus() {
  cpu_set_t mask;
  unsigned const allowed = ::sched_getaffinity(0, sizeof mask, &mask) == 0 ? static_cast<unsigned>(CPU_COUNT(&mask))
                                                                           : std::thread::hardware_concurrency();
  unsigned const quota = cgroup_cpu_quota(read_or_empty("/proc/self/cgroup"), "/sys/fs/cgroup").value_or(allowed);
  return std::max(1U, std::min(allowed, quota));
}

}  // namespace gpudiff
