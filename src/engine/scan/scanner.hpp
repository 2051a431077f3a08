#pragma once

#include <string>

#include "engine/activity.hpp"
#include "engine/devices.hpp"
#include "engine/plan.hpp"

namespace gpudiff {

/// Chooses a device and runs plans on it, one at a time, in memory that does not grow with the tensors. Once it has
/// taken a GPU it keeps it. A plan without kernels stays on the host.
class scanner {
 public:
  /// A GPU that was asked for by name is opened here, so that its absence is an error for every op.
  scanner(device_set& devices, device_choice choice, unsigned threads, activity& watcher);
  scanner(scanner const&) = delete;
  scanner& operator=(scanner const&) = delete;
  ~scanner();

  /// `bytes_asked` is what the plan's jobs would read if each ran alone, and `bytes_to_come` what a job will ask for
  /// from here on, as far as it knows.
  void scan(scan_plan const& plan, std::uint64_t bytes_asked, std::uint64_t bytes_to_come,
            std::atomic<std::uint64_t>& bytes_read);

  /// For matrix products of so many operations, on so many bytes of F32.
  kernels::backend const& backend_for_products(double operations, double bytes);
  [[nodiscard]] kernels::backend const& host() const { return devices_.cpu().backend(); }

  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string device_name() const { return gpu_ != nullptr ? gpu_->backend().name() : "cpu"; }
  /// Why `auto` chose it. Empty if there was no choice to make.
  [[nodiscard]] std::string const& reason() const { return reason_; }
  /// Whether `auto` looked for a GPU in vain.
  [[nodiscard]] bool found_no_gpu() const { return found_no_gpu_; }

 private:
  void consider_gpu(scan_plan const& plan, std::uint64_t bytes_asked, std::uint64_t bytes_to_come);
  void choose(double cpu_seconds, double gpu_seconds, std::uint64_t bytes, std::uint64_t bytes_at_hand);
  bool scan_in_place(scan_plan const& plan, std::atomic<std::uint64_t>& bytes_read);
  void scan_on(device& target, scan_plan const& plan, std::atomic<std::uint64_t>& bytes_read, bool is_resident = false);

  device_set& devices_;
  bool is_automatic_;
  /// Inputs that are on a GPU are measured there.
  bool follows_inputs_;
  unsigned threads_;
  activity& watcher_;
  std::optional<int> ordinal_;
  device* gpu_ = nullptr;
  std::string reason_;
  std::uint64_t bytes_behind_reason_ = 0;
  bool found_no_gpu_ = false;
};

}  // namespace gpudiff
