#pragma once

#include <optional>

#include "engine/scan/scanner.hpp"
#include "engine/scan/shared_reads.hpp"

namespace gpudiff {

/// What an op hands its plans to. It counts the job's bytes, and hides whether other jobs share its reads.
class engine {
 public:
  /// For a job that runs alone.
  engine(device_set& devices, device_choice choice, unsigned threads, activity& watcher);
  /// `threads` is for the job's work between scans.
  engine(shared_reads::member& team, unsigned threads, activity& watcher);
  ~engine();

  /// Announces the bytes of several scans to come, for the choice of device and for the progress bar.
  void expect(std::uint64_t bytes);

  void scan(scan_plan const& plan);

  /// How many items a job should scan at a time. The measures of a few thousand stay in the cache. But one scan is
  /// best where other jobs share it, or where bytes such as those of `sample` must be fetched ahead.
  [[nodiscard]] std::size_t items_per_scan(tensor const& sample) const;

  /// A job that shares its reads stays on the host.
  kernels::backend const& backend_for_products(double operations, double bytes) {
    return own_ ? own_->backend_for_products(operations, bytes) : host();
  }
  /// The CPU, for views that compute.
  [[nodiscard]] kernels::backend const& host() const { return placement().host(); }

  /// For bytes that were read outside a scan. Thread-safe.
  void count_host_read(std::uint64_t bytes) {
    bytes_read_ += bytes;
    watcher_.bytes_done += bytes;
  }

  [[nodiscard]] unsigned threads() const { return threads_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_ + (team_ != nullptr ? team_->bytes_read() : 0); }
  [[nodiscard]] activity& watcher() const { return watcher_; }
  /// What ran its plans.
  [[nodiscard]] scanner const& placement() const { return own_ ? *own_ : team_->placement(); }

 private:
  /// Read by this job, or for it by another.
  [[nodiscard]] std::uint64_t bytes_covered() const {
    return bytes_read() + (team_ != nullptr ? team_->bytes_saved() : 0);
  }

  std::optional<scanner> own_;
  shared_reads::member* team_ = nullptr;
  unsigned threads_;
  activity& watcher_;
  std::uint64_t bytes_expected_ = 0;
  std::atomic<std::uint64_t> bytes_read_ = 0;
};

}  // namespace gpudiff
