#include "engine/devices.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/self_test.hpp"

namespace gpudiff {

void device::with_lane(std::function<bool(kernels::lane&)> const& work) {
  std::unique_ptr<kernels::lane> lane;
  {
    std::unique_lock lock{mutex_};
    lane_returned_.wait(lock, [&] { return lent_ < backend_->max_lanes(); });
    idle_.reserve(idle_.size() + lent_ + 1);  // So that giving back cannot fail.
    ++lent_;
    if (!idle_.empty()) {
      lane = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  bool is_idle = false;
  scope_exit const give_back{[&] {
    if (!is_idle) lane.reset();
    std::lock_guard const lock{mutex_};
    if (lane) idle_.push_back(std::move(lane));
    --lent_;
    lane_returned_.notify_one();
  }};
  if (!lane) lane = backend_->open_lane();
  is_idle = work(*lane);
}

std::optional<device_choice> parse_device(std::string_view text) {
  std::string const name = lower_case(trimmed(text));
  if (name == "auto") return device_choice{};
  if (name == "cpu") return device_choice{device_choice::kind::cpu};
  if (name == "cuda") return device_choice{device_choice::kind::cuda};
  if (!name.starts_with("cuda:")) return std::nullopt;
  int ordinal = 0;
  char const* const end = name.data() + name.size();
  auto const parsed = std::from_chars(name.data() + std::string_view{"cuda:"}.size(), end, ordinal);
  if (parsed.ec != std::errc{} || parsed.ptr != end || ordinal < 0) return std::nullopt;
  return device_choice{device_choice::kind::cuda, ordinal};
}

// A batch of a BF16 pair is 16 blocks. The driver's 8 queues would run 128 at once, and 132 multiprocessors hold 264.
void request_gpu_queues() {
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(2 * kernels::cuda_lanes).c_str(), /*replace=*/0);
}

device& device_set::cpu() {
  std::lock_guard const lock{cpu_mutex_};
  if (!cpu_) {
    char const* const target = std::getenv("GPUDIFF_CPU_TARGET");
    cpu_ = std::make_unique<device>(kernels::open_cpu_backend(target != nullptr ? target : ""));
  }
  return *cpu_;
}

rate_table const& device_set::rates() {
  std::lock_guard const lock{cpu_mutex_};
  if (!rates_) {
    char const* const changes = std::getenv("GPUDIFF_RATES");
    rates_ = with_context("GPUDIFF_RATES", [&] { return rates_with(changes != nullptr ? changes : ""); });
  }
  return *rates_;
}

kernels::cuda_availability const& device_set::cuda() {
  std::lock_guard const starting{cuda_mutex_};
  if (!cuda_) {
    kernels::cuda_availability found = kernels::find_cuda_devices();
    std::lock_guard const lock{mutex_};
    cards_.resize(static_cast<std::size_t>(found.devices));
    cuda_ = std::move(found);
  }
  return *cuda_;
}

device& device_set::gpu(int ordinal) {
  if (cuda().devices == 0) fail(errc::device, "no CUDA device: {}", cuda().reason);
  if (ordinal >= cuda().devices) {
    fail(errc::device, "there is no cuda:{}: CUDA sees {}", ordinal,
         counted(static_cast<unsigned>(cuda().devices), "GPU"));
  }
  card& wanted = cards_[static_cast<std::size_t>(ordinal)];
  std::lock_guard const starting{wanted.starting};
  if (wanted.started) return *wanted.started;
  std::unique_ptr<kernels::backend> backend = kernels::open_cuda_backend(ordinal, gpu_lanes_);
  for (kernels::self_test_result const& result : kernels::self_test(*backend)) {
    if (!result.passed) fail(errc::device, "cuda:{} failed the self-test of its {} kernel", ordinal, result.kernel);
  }
  wanted.started = std::make_unique<device>(std::move(backend));
  std::lock_guard const lock{mutex_};
  wanted.was_taken = has_taken_any_ = true;
  return *wanted.started;
}

int device_set::next_gpu() {
  cuda();
  std::lock_guard const lock{mutex_};
  for (std::size_t tried = 0; tried < cards_.size(); ++tried) {
    std::size_t const ordinal = turn_++ % cards_.size();
    if (cards_[ordinal].why_unused.empty()) return static_cast<int>(ordinal);
  }
  return 0;
}

device_set::gpu_claim device_set::claim_gpu(bool may_start) {
  if (may_start && cuda().devices == 0) return {{}, cuda().reason};
  for (;;) {
    std::unique_lock lock{mutex_};
    auto const rank = [&](card const& one) {
      return std::tuple{!one.why_unused.empty() || !(may_start || one.was_taken), one.users, !one.was_taken};
    };
    auto const best = std::ranges::min_element(cards_, [&](card const& a, card const& b) { return rank(a) < rank(b); });
    if (best == cards_.end() || std::get<0>(rank(*best))) return {{}, may_start ? best->why_unused : ""};
    auto const ordinal = static_cast<int>(best - cards_.begin());
    ++best->users;
    if (best->was_taken) return {ordinal};
    lock.unlock();
    std::optional<kernels::card_memory> const memory = kernels::memory_of_card(ordinal);
    lock.lock();
    // A training run may own it, and its next allocation must not fail for our sake.
    if (!memory || memory->free >= std::max(std::uint64_t{2} << 30, memory->total / 10)) {
      best->was_taken = has_taken_any_ = true;
      return {ordinal};
    }
    --best->users;
    best->why_unused = formatted("cuda:{} is nearly full, with {} of {} free", ordinal, human_bytes(memory->free),
                                 human_bytes(memory->total));
  }
}

void device_set::release_gpu(int ordinal) {
  std::lock_guard const lock{mutex_};
  --cards_[static_cast<std::size_t>(ordinal)].users;
}

void device_set::mark_failed(int ordinal) {
  std::lock_guard const lock{mutex_};
  cards_[static_cast<std::size_t>(ordinal)].why_unused = formatted("cuda:{} has failed", ordinal);
}

unsigned device_set::gpus_at_hand() const {
  std::lock_guard const lock{mutex_};
  auto const is_usable = [](card const& one) { return one.why_unused.empty(); };
  return has_taken_any_ ? static_cast<unsigned>(std::ranges::count_if(cards_, is_usable)) : 0;
}

}  // namespace gpudiff
