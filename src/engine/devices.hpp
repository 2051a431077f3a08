#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/scan/forecast.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"

namespace gpudiff {

/// A backend with its idle lanes, so that buffers are allocated once in a run, not once in a job. Thread-safe.
class device {
 public:
  explicit device(std::unique_ptr<kernels::backend> backend) : backend_{std::move(backend)} {}

  [[nodiscard]] kernels::backend const& backend() const { return *backend_; }
  [[nodiscard]] bool is_gpu() const { return backend_->name() != "cpu"; }

  /// Lends a lane to `work`, waiting while all of the backend's are out. `work` returns whether it left the lane idle:
  /// one that failed may hold half a histogram, and is not used again.
  void with_lane(std::function<bool(kernels::lane&)> const& work);

 private:
  std::unique_ptr<kernels::backend> backend_;
  std::mutex mutex_;
  std::condition_variable lane_returned_;
  unsigned lent_ = 0;
  std::vector<std::unique_ptr<kernels::lane>> idle_;
};

struct device_choice {
  enum class kind { automatic, cpu, cuda };
  kind wanted = kind::automatic;
  std::optional<int> ordinal{};
};

/// Reads `auto`, `cpu`, `cuda` or `cuda:N`.
std::optional<device_choice> parse_device(std::string_view text);

/// Asks the driver for a queue for each of a card's streams, unless the user has chosen a number. It changes the
/// environment, so it is for a program of gpudiff's own, before any thread starts.
void request_gpu_queues();

/// The devices of one run. CUDA starts when it is first asked for, and each GPU passes a self-test first. Starting one
/// holds up nobody who wants another device. Thread-safe.
class device_set {
 public:
  /// Each lane of a GPU takes 26 MB of its memory, and pins 16 MB.
  explicit device_set(unsigned gpu_lanes = kernels::cuda_lanes) : gpu_lanes_{gpu_lanes} {}

  /// The environment variable GPUDIFF_CPU_TARGET may name a CPU target below the best.
  device& cpu();
  /// With the changes in the environment variable GPUDIFF_RATES.
  rate_table const& rates();
  kernels::cuda_availability const& cuda();

  /// Throws `errc::device` if there is no such GPU or it does not work.
  device& gpu(int ordinal);

  /// For `cuda`: the GPUs in turn, leaving out those that failed while others are left.
  int next_gpu();

  struct gpu_claim {
    std::optional<int> ordinal;
    std::string why_none{};
  };
  /// For `auto`: the GPU with the fewest users, and of those one that has started. It is not nearly full and has not
  /// failed. Without `may_start`, only one that has started will do.
  gpu_claim claim_gpu(bool may_start);
  void release_gpu(int ordinal);
  void mark_failed(int ordinal);

  /// How many GPUs `auto` could use at once: none until it has taken its first. It never waits for CUDA.
  [[nodiscard]] unsigned gpus_at_hand() const;

  /// The size of the inputs of the run's jobs under `auto` that have not ended, over which a GPU's start is repaid.
  std::atomic<std::uint64_t> bytes_ahead = 0;

 private:
  struct card {
    std::mutex starting;
    std::unique_ptr<device> started;
    // The rest is guarded by `mutex_`.
    bool was_taken = false;
    unsigned users = 0;
    std::string why_unused;
  };

  std::mutex cpu_mutex_;
  std::unique_ptr<device> cpu_;
  std::optional<rate_table> rates_;

  unsigned gpu_lanes_;
  std::mutex cuda_mutex_;
  std::optional<kernels::cuda_availability> cuda_;

  mutable std::mutex mutex_;
  std::deque<card> cards_;
  bool has_taken_any_ = false;
  std::size_t turn_ = 0;
};

}  // namespace gpudiff
