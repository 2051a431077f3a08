#pragma once

#include <optional>
#include <string>

namespace gpudiff {

/// The CPUs that this process may use: its affinity mask, capped by its cgroup's quota.
unsigned usable_cpus();

/// The tightest CPU quota, rounded up, of the cgroups (v1 or v2) in `membership`, the text of /proc/self/cgroup.
std::optional<unsigned> cgroup_cpu_quota(std::string const& membership, std::string const& mount);

}  // namespace gpudiff
