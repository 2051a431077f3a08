#include "engine/scan/scanner.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "engine/scan/resident_items.hpp"
#include "engine/scan/worker.hpp"
#include "kernels/self_test.hpp"

namespace gpudiff {

scanner::scanner(device_set& devices, device_choice choice, unsigned threads, activity& watcher)
    : devices_{devices},
      is_automatic_{choice.wanted == device_choice::kind::automatic},
      follows_inputs_{choice.wanted != device_choice::kind::cpu && !choice.ordinal},
      threads_{threads},
      watcher_{watcher} {
  if (choice.wanted != device_choice::kind::cuda) return;
  ordinal_ = choice.ordinal ? *choice.ordinal : devices_.next_gpu();
  gpu_ = &devices_.gpu(*ordinal_);
}

scanner::~scanner() {
  if (is_automatic_ && ordinal_) devices_.release_gpu(*ordinal_);
}

void scanner::scan(scan_plan const& plan, std::uint64_t bytes_asked, std::uint64_t bytes_to_come,
                   std::atomic<std::uint64_t>& bytes_read) {
  bool const computes = has_kernels(plan);
  if (computes && follows_inputs_ && scan_in_place(plan, bytes_read)) return;
  if (is_automatic_ && !computes && reason_.empty()) reason_ = "it runs no kernel";
  if (is_automatic_ && computes && !ordinal_) consider_gpu(plan, bytes_asked, bytes_to_come);
  try {
    if (computes && ordinal_) gpu_ = &devices_.gpu(*ordinal_);
    scan_on(computes && ordinal_ ? *gpu_ : devices_.cpu(), plan, bytes_read);
  } catch (error const& cause) {
    if (cause.code() == errc::device && ordinal_) devices_.mark_failed(*ordinal_);
    throw;
  }
}

bool scanner::scan_in_place(scan_plan const& plan, std::atomic<std::uint64_t>& bytes_read) {
  std::map<int, std::vector<std::size_t>> const shares = items_by_card(plan);
  for (auto const& [card, places] : shares) {
    gpu_ = &devices_.gpu(card);
    reason_ = "its tensors are there";
    scan_plan const part = part_of_plan(plan, places);
    scan_on(*gpu_, part, bytes_read, stays_on_card(part, card));
  }
  return !shares.empty();
}

// What is yet to come is taken to be work of the same kind as this plan's.
void scanner::consider_gpu(scan_plan const& plan, std::uint64_t bytes_asked, std::uint64_t bytes_to_come) {
  rate_table const& rates = devices_.rates();
  forecast const own = forecast_of(plan, threads_, rates);
  std::uint64_t const bytes = std::max({bytes_asked, bytes_to_come, devices_.bytes_ahead.load()});
  double const scale = static_cast<double>(bytes) / static_cast<double>(std::max<std::uint64_t>(bytes_asked, 1));
  choose(scale * own.cpu_seconds, scale * own.gpu_seconds, bytes, bytes_asked);
}

kernels::backend const& scanner::backend_for_products(double operations, double bytes) {
  if (is_automatic_ && !ordinal_) {
    rate_table const& rates = devices_.rates();
    double const reading = 1e-9 * bytes / rates.read;
    auto const whole_bytes = static_cast<std::uint64_t>(bytes);
    choose((reading + 1e-9 * operations / rates.product) / threads_,
           2 * reading / std::min(threads_, kernels::cuda_lanes) +
               1e-9 * (bytes / rates.bus + operations / rates.gpu_product),
           whole_bytes, whole_bytes);
  }
  if (!ordinal_) return host();
  gpu_ = &devices_.gpu(*ordinal_);
  if (!kernels::self_test_of_product(gpu_->backend()).passed)
    fail(errc::device, "cuda:{} failed the self-test of its product kernel", *ordinal_);
  return gpu_->backend();
}

void scanner::choose(double cpu_seconds, double gpu_seconds, std::uint64_t bytes, std::uint64_t bytes_at_hand) {
  double start = devices_.rates().start;
  double const saved = cpu_seconds - gpu_seconds;
  if (saved > start && devices_.cuda().lacks_machine_code) start += devices_.rates().compile;
  device_set::gpu_claim const claim = saved > 0 ? devices_.claim_gpu(saved > start) : device_set::gpu_claim{};
  ordinal_ = claim.ordinal;
  found_no_gpu_ = found_no_gpu_ || !claim.why_none.empty();
  if (!ordinal_ && bytes_at_hand < bytes_behind_reason_) return;
  bytes_behind_reason_ = bytes_at_hand;
  reason_ =
      formatted("{} of such work should take {:.3g} s on {}, or {:.3g} s on a GPU that takes {:.3g} s to start{}{}",
                human_bytes(bytes), cpu_seconds, counted(threads_, "thread"), gpu_seconds, start,
                claim.why_none.empty() ? "" : ", but ", claim.why_none);
}

void scanner::scan_on(device& target, scan_plan const& plan, std::atomic<std::uint64_t>& bytes_read, bool is_resident) {
  std::uint64_t bytes = 0;
  std::uint64_t width = 0;
  for (scan_item const& item : plan.items) {
    bytes += item.stored_bytes;
    width = std::max<std::uint64_t>(width, item.inputs.size());
  }
  // Long enough to repay sweeping a histogram, and short enough that all threads finish together. Many inputs side by
  // side get more, so that the disk still sees long reads of each.
  constexpr std::uint64_t least_chunk = 256 << 10;
  // No buffer limits a launch on tensors that are on the card, and it takes a thousand tiles to fill a large one.
  std::uint64_t const most_chunk = is_resident ? 256 << 20 : std::clamp<std::uint64_t>(width, 2, 8) * (4 << 20);
  // Each thread holds a tile of every input, and its histograms.
  constexpr std::uint64_t most_tiles = 256;
  auto const fitting =
      static_cast<unsigned>(std::max<std::uint64_t>(2, most_tiles / std::max<std::uint64_t>(width, 1)));
  unsigned lanes = std::min({threads_, fitting, target.backend().max_lanes()});
  // What is fetched for a chunk stays in memory until it is read, and a few threads keep up with any network.
  constexpr std::uint64_t most_distant_bytes = 64 << 20;
  if (has_distant_input(plan.items)) lanes = std::min(lanes, static_cast<unsigned>(most_distant_bytes / most_chunk));
  std::uint64_t const chunk_bytes = std::clamp(bytes / lanes / (is_resident ? 1 : 4), least_chunk, most_chunk);
  auto const threads = static_cast<unsigned>(std::clamp<std::uint64_t>(divide_up(bytes, chunk_bytes), 1, lanes));

  schedule chunks{plan, chunk_bytes};
  tile_fold results{plan};
  read_ahead fetcher{plan, chunk_bytes, threads};
  running_scan const running{plan, chunks, fetcher, results, watcher_, bytes_read};
  run_on_threads(threads, [&](unsigned /*thread*/) {
    try {
      target.with_lane([&](kernels::lane& lane) {
        work_on_scan(running, lane);
        // Kept, the buffers of a wide scan would in time spread to every lane.
        return !chunks.is_abandoned() && (width <= 16 || target.is_gpu());
      });
    } catch (...) {
      chunks.abandon();
      throw;
    }
  });
}

}  // namespace gpudiff
