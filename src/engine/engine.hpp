#pragma once

#include <functional>
#include <string>

#include "engine/activity.hpp"
#include "engine/devices.hpp"
#include "engine/plan.hpp"

namespace gpudiff {

/// Runs the plans of one job, all on one device, in memory that does not grow with the tensors.
class engine {
 public:
  /// Under `auto`, smaller jobs are done on the CPU before CUDA would have started.
  static constexpr std::uint64_t least_gpu_bytes = 64 << 20;

  /// A GPU that was asked for by name is opened here, so that its absence is an error for every op.
  engine(device_set& devices, device_choice choice, unsigned threads, activity& watcher);
  engine(engine const&) = delete;
  engine& operator=(engine const&) = delete;
  ~engine();

  /// Announces the bytes of several scans to come, for the choice of device and for the progress bar.
  void expect(std::uint64_t bytes);

  void scan(scan_plan const& plan);

  /// For bytes that were read outside a scan. Thread-safe.
  void count_host_read(std::uint64_t bytes) {
    bytes_read_ += bytes;
    watcher_.bytes_done += bytes;
  }

  [[nodiscard]] unsigned threads() const { return threads_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] activity& watcher() const { return watcher_; }
  /// Whether `auto` looked for a GPU in vain.
  [[nodiscard]] bool found_no_gpu() const { return found_no_gpu_; }
  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string device_name() const;

 private:
  device& choose_device();
  void scan_on(device& target, scan_plan const& plan, std::uint64_t bytes);

  device_set& devices_;
  device_choice choice_;
  unsigned threads_;
  activity& watcher_;
  device* device_ = nullptr;
  std::optional<int> gpu_;
  bool found_no_gpu_ = false;
  std::uint64_t bytes_expected_ = 0;
  std::atomic<std::uint64_t> bytes_read_ = 0;
};

}  // namespace gpudiff
