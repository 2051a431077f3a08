#include "engine/engine.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "engine/worker.hpp"

namespace gpudiff {

engine::engine(device_set& devices, device_choice choice, unsigned threads, activity& watcher)
    : devices_{devices}, choice_{choice}, threads_{threads}, watcher_{watcher} {
  if (choice.wanted != device_choice::kind::cuda) return;
  gpu_ = choice.ordinal ? *choice.ordinal : devices_.next_gpu().value_or(0);
  device_ = &devices_.gpu(*gpu_);
}

engine::~engine() { watcher_.bytes_planned -= bytes_expected_ - std::min<std::uint64_t>(bytes_expected_, bytes_read_); }

void engine::expect(std::uint64_t bytes) {
  std::uint64_t const total = bytes_read_ + bytes;
  if (total <= bytes_expected_) return;
  watcher_.bytes_planned += total - bytes_expected_;
  bytes_expected_ = total;
}

std::string engine::device_name() const { return device_ != nullptr ? device_->backend().name() : "cpu"; }

device& engine::choose_device() {
  if (device_ != nullptr) return *device_;
  if (choice_.wanted == device_choice::kind::automatic && bytes_expected_ >= least_gpu_bytes) {
    gpu_ = devices_.next_gpu();
    found_no_gpu_ = !gpu_;
  }
  device_ = gpu_ ? &devices_.gpu(*gpu_) : &devices_.cpu();
  return *device_;
}

void engine::scan(scan_plan const& plan) {
  if (plan.items.empty()) return;
  std::uint64_t bytes = 0;
  for (scan_item const& item : plan.items) bytes += input_bytes_of(item);
  expect(bytes);
  try {
    scan_on(choose_device(), plan, bytes);
  } catch (error const& cause) {
    if (cause.code() == errc::device && gpu_) devices_.mark_failed(*gpu_);
    throw;
  }
}

void engine::scan_on(device& target, scan_plan const& plan, std::uint64_t bytes) {
  // On the CPU, long enough to repay sweeping a histogram and short enough that all threads finish together.
  // On a GPU, one batch.
  constexpr std::uint64_t least_chunk = 256 << 10;
  std::uint64_t const most_chunk = target.is_gpu() ? 16 << 20 : 8 << 20;
  unsigned const lanes = std::min(threads_, target.backend().max_lanes());
  std::uint64_t const chunk_bytes = std::clamp(bytes / lanes / 4, least_chunk, most_chunk);
  auto const threads = static_cast<unsigned>(std::clamp<std::uint64_t>(divide_up(bytes, chunk_bytes), 1, lanes));

  schedule chunks{plan, chunk_bytes};
  tile_fold results{plan};
  read_ahead fetcher{plan, chunk_bytes, threads};
  shared_scan const shared{plan, chunks, fetcher, results, watcher_, bytes_read_};
  run_on_threads(threads, [&](unsigned /*thread*/) {
    try {
      std::unique_ptr<kernels::lane> lane = target.borrow_lane();
      work_on_scan(shared, *lane);
      if (!chunks.is_abandoned()) target.return_lane(std::move(lane));
    } catch (...) {
      chunks.abandon();
      throw;
    }
  });
}

}  // namespace gpudiff
