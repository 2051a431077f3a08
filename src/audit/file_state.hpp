#pragma once

#include <optional>
#include <string>

#include "audit/audit_job.hpp"
#include "audit/runs/series.hpp"

namespace gpudiff::audit {

/// What the file system says of all of a checkpoint's files.
struct file_state {
  /// Changes whenever one of them, or gpudiff's version, does. It is the same on every node.
  std::string stamp;
  std::uint64_t bytes = 0;
  /// Since the last was modified. Negative if it is dated ahead.
  double age_seconds = 0;
  bool exists = false;
};

file_state state_of_files(audit_job const& context, save const& source);

/// "90s", "30m", "12h" or "2d". A bare number is seconds.
std::optional<double> seconds_in(std::string const& duration);

/// The file that NeMo keeps beside a local save until it is whole, if it is there.
std::optional<std::string> mark_beside(store const& files, std::string const& path);

}  // namespace gpudiff::audit
