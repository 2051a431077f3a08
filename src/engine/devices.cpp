#include "engine/devices.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/self_test.hpp"

namespace gpudiff {

std::unique_ptr<kernels::lane> device::borrow_lane() {
  {
    std::lock_guard const lock{mutex_};
    if (!idle_.empty()) {
      std::unique_ptr<kernels::lane> lane = std::move(idle_.back());
      idle_.pop_back();
      return lane;
    }
  }
  return backend_->open_lane();
}

void device::return_lane(std::unique_ptr<kernels::lane> lane) {
  std::lock_guard const lock{mutex_};
  idle_.push_back(std::move(lane));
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

device& device_set::cpu() {
  std::lock_guard const lock{mutex_};
  if (!cpu_) {
    char const* const target = std::getenv("GPUDIFF_CPU_TARGET");
    cpu_ = std::make_unique<device>(kernels::open_cpu_backend(target != nullptr ? target : ""));
  }
  return *cpu_;
}

kernels::cuda_availability const& device_set::cuda() {
  std::lock_guard const lock{mutex_};
  if (!cuda_) cuda_ = kernels::find_cuda_devices();
  return *cuda_;
}

device& device_set::gpu(int ordinal) {
  std::lock_guard const lock{mutex_};
  if (auto const found = gpus_.find(ordinal); found != gpus_.end()) return *found->second;
  if (cuda().devices == 0) fail(errc::device, "no CUDA device: {}", cuda().reason);
  if (ordinal >= cuda().devices) {
    fail(errc::device, "there is no cuda:{}: CUDA sees {}", ordinal,
         counted(static_cast<unsigned>(cuda().devices), "GPU"));
  }
  std::unique_ptr<kernels::backend> backend = kernels::open_cuda_backend(ordinal);
  for (kernels::self_test_result const& result : kernels::self_test(*backend)) {
    if (!result.passed) fail(errc::device, "cuda:{} failed the self-test of its {} kernel", ordinal, result.kernel);
  }
  return *gpus_.emplace(ordinal, std::make_unique<device>(std::move(backend))).first->second;
}

std::optional<int> device_set::next_gpu() {
  std::lock_guard const lock{mutex_};
  for (int tried = 0; tried < cuda().devices; ++tried) {
    int const ordinal = turn_++ % cuda().devices;
    if (!contains(failed_, ordinal)) return ordinal;
  }
  return std::nullopt;
}

void device_set::mark_failed(int ordinal) {
  std::lock_guard const lock{mutex_};
  failed_.push_back(ordinal);
}

}  // namespace gpudiff
