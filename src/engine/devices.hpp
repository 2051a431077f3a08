#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"

namespace gpudiff {

/// A backend with its idle lanes, so that buffers are allocated once in a run, not once in a job. Thread-safe.
class device {
 public:
  explicit device(std::unique_ptr<kernels::backend> backend) : backend_{std::move(backend)} {}

  [[nodiscard]] kernels::backend const& backend() const { return *backend_; }
  [[nodiscard]] bool is_gpu() const { return backend_->name() != "cpu"; }

  std::unique_ptr<kernels::lane> borrow_lane();
  /// Only for a lane that finished its work: one that failed may hold half a histogram.
  void return_lane(std::unique_ptr<kernels::lane> lane);

 private:
  std::unique_ptr<kernels::backend> backend_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<kernels::lane>> idle_;
};

struct device_choice {
  enum class kind { automatic, cpu, cuda };
  kind wanted = kind::automatic;
  std::optional<int> ordinal{};
};

/// Reads `auto`, `cpu`, `cuda` or `cuda:N`.
std::optional<device_choice> parse_device(std::string_view text);

/// The devices of one run. CUDA starts when it is first asked for, and each GPU passes a self-test first. Thread-safe.
class device_set {
 public:
  /// The environment variable GPUDIFF_CPU_TARGET may name a CPU target below the best.
  device& cpu();

  kernels::cuda_availability const& cuda();

  /// Throws `errc::device` if there is no such GPU or it does not work.
  device& gpu(int ordinal);

  /// The GPUs in turn, leaving out those that failed. Empty when none is left.
  std::optional<int> next_gpu();
  void mark_failed(int ordinal);

 private:
  std::recursive_mutex mutex_;
  std::unique_ptr<device> cpu_;
  std::optional<kernels::cuda_availability> cuda_;
  std::map<int, std::unique_ptr<device>> gpus_;
  std::vector<int> failed_;
  int turn_ = 0;
};

}  // namespace gpudiff
