#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/enum_names.hpp"

namespace gpudiff {

enum class job_status { ok, failed, error, skipped, missing, planned };

constexpr std::array<std::string_view, 6> names_of_enum(job_status /*tag*/) {
  return {"ok", "failed", "error", "skipped", "missing", "planned"};
}

/// How a job of a manifest ended.
struct job_record {
  job_status status = job_status::missing;
  /// The verdict, or for a job without a report, the reason.
  std::string message{};
  std::string device{};
  bool reused = false;
  double seconds = 0;
  std::uint64_t bytes_read = 0;

  [[nodiscard]] bool has_report() const { return status == job_status::ok || status == job_status::failed; }
};

}  // namespace gpudiff
