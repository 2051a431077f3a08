// The part of the CUDA runtime that gpudiff calls. It is stricter than the real one: a pageable buffer in an
// asynchronous copy, the default stream, or using or freeing what belongs to another device ends the process.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "tests/emulation/caller_memory.hpp"
#include "tests/emulation/device_code.hpp"
#include "tests/emulation/grid.hpp"
#include "tests/emulation/queue.hpp"
#include "tests/emulation/settings.hpp"
#include "tests/emulation/timeline.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): the names are CUDA's.
struct CUstream_st {
  int device;
  emulation::queue work;
};

struct CUevent_st {
  int device;
  CUstream_st* stream = nullptr;
  emulation::queue::step* step = nullptr;
};

namespace emulation {
namespace {

constexpr int pinned = -1;
/// Of sm_75, the smallest that gpudiff is built for.
constexpr std::size_t default_shared_bytes = 48 << 10;
constexpr std::size_t most_shared_bytes = 64 << 10;

struct allocation {
  std::size_t bytes;
  int owner;  ///< a device, or `pinned`
  int context;
};

struct runtime_state {
  std::mutex mutex;
  std::map<char const*, allocation> allocations;
  std::map<std::pair<int, void const*>, std::size_t> shared_limits;
  std::atomic<bool> device_lost = false;
  std::atomic<unsigned> contexts = 0;  ///< a bit for each device
};

runtime_state& state() {
  static runtime_state shared;
  return shared;
}

struct thread_state {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

thread_state& this_thread() {
  thread_local thread_state own;
  return own;
}

void trace(char const* event, std::size_t number) {
  if (current_settings().traces) std::fprintf(stderr, "emulation: %s %zu\n", event, number);
}

/// A context is made by the first call that needs one.
void use_context() {
  unsigned const bit = 1U << this_thread().device;
  if ((state().contexts.fetch_or(bit, std::memory_order_relaxed) & bit) != 0) return;
  trace("context", static_cast<std::size_t>(this_thread().device));
  char const* const queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  trace("queues", queues != nullptr ? std::stoul(queues) : 8);
  if (current_settings().fault != "slow_start") return;
  // None gets further until all have begun.
  auto const deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
  while (state().contexts != (1U << current_settings().devices) - 1) {
    if (std::chrono::steady_clock::now() > deadline) report_bug("the devices were started one after another");
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void require_current(int device) {
  if (device != this_thread().device) report_bug("freed something without selecting its device");
}

cudaError_t refuse(cudaError_t status) { return this_thread().last_error = status; }

/// A lost device fails every later call.
cudaError_t health() { return state().device_lost ? refuse(cudaErrorLaunchFailure) : cudaSuccess; }

cudaError_t allocate(void** address, std::size_t bytes, int owner) {
  use_context();
  if (owner == pinned) trace("pinned", bytes);
  if (strikes(owner == pinned ? "no_pinned_memory" : "no_device_memory") || posix_memalign(address, 256, bytes) != 0) {
    return refuse(cudaErrorMemoryAllocation);
  }
  // The slabs are large and mostly unused, and poisoning all of them would be most of a test's time.
  std::memset(*address, poison_byte, std::min<std::size_t>(bytes, 32 << 20));
  std::lock_guard const lock{state().mutex};
  state().allocations[static_cast<char const*>(*address)] = {bytes, owner, this_thread().device};
  return cudaSuccess;
}

cudaError_t release(void* address) {
  std::lock_guard const lock{state().mutex};
  auto const freed = state().allocations.extract(static_cast<char const*>(address));
  if (freed.empty()) report_bug("freed memory that CUDA did not allocate");
  require_current(freed.mapped().context);
  std::free(address);
  return cudaSuccess;
}

void require_memory(void const* address, std::size_t bytes, int owner) {
  auto const* const start = static_cast<char const*>(address);
  std::lock_guard const lock{state().mutex};
  auto found = state().allocations.upper_bound(start);
  if (found == state().allocations.begin() || (--found)->second.owner != owner ||
      start + bytes > found->first + found->second.bytes) {
    report_bug(owner == pinned ? "a copy's host range is not pinned memory" : "a range is not memory of this device");
  }
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr || stream->device != this_thread().device)
    report_bug("used the default stream, or one of another device");
  if (health() == cudaSuccess) stream->work.push(std::move(work));
  return health();
}

std::size_t shared_limit(void const* kernel) {
  std::lock_guard const lock{state().mutex};
  auto const found = state().shared_limits.find({this_thread().device, kernel});
  return found != state().shared_limits.end() ? found->second : default_shared_bytes;
}

}  // namespace

void launch(void const* kernel, unsigned blocks, unsigned threads, std::size_t shared_bytes, cudaStream_t queue,
            std::function<void()> body) {
  if (blocks == 0 || threads == 0 || threads > 1024) {
    refuse(cudaErrorInvalidConfiguration);
  } else if (shared_bytes > shared_limit(kernel)) {
    refuse(cudaErrorInvalidValue);
  } else if (strikes("launch_error")) {
    refuse(cudaErrorLaunchOutOfResources);
  } else if (!strikes("wrong_results")) {
    enqueue(queue, [=, begin = tick(), body = std::move(body)] {
      run_grid(blocks, threads, shared_bytes, body);
      note("kernel", queue, begin);
    });
  }
}

}  // namespace emulation

using emulation::this_thread;

cudaError_t cudaGetDeviceCount(int* count) {
  std::string const& fault = emulation::current_settings().fault;
  if (fault == "forbidden") emulation::report_bug("CUDA was started");
  if (fault == "no_driver" || fault == "old_driver") return emulation::refuse(cudaErrorInsufficientDriver);
  *count = emulation::current_settings().devices;
  return *count == 0 ? emulation::refuse(cudaErrorNoDevice) : cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  std::string const& fault = emulation::current_settings().fault;
  *version = fault == "no_driver" ? 0 : fault == "old_driver" ? 11040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= emulation::current_settings().devices) return emulation::refuse(cudaErrorInvalidDevice);
  this_thread().device = device;
  emulation::use_context();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::snprintf(properties->name, sizeof properties->name, "CPU emulation");
  properties->major = 7;
  properties->minor = 5;
  properties->totalGlobalMem = 4'000'000'000;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* found, cudaDeviceAttr attribute, int /*device*/) {
  int const major = emulation::current_settings().fault == "newer_card" ? 9 : 7;
  *found = attribute == cudaDevAttrComputeCapabilityMajor ? major : 5;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* bus_id, int length, int device) {
  std::snprintf(bus_id, static_cast<std::size_t>(length), "emulated:%d", device);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  bool const is_full =
      emulation::current_settings().full.find(std::to_string(this_thread().device)) != std::string::npos;
  *total = 4'000'000'000;
  *free = is_full ? *total / 8 : *total;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(this_thread().last_error, cudaSuccess); }

char const* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorLaunchFailure: return "unspecified launch failure";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    default: return "invalid argument";
  }
}

cudaError_t cudaFuncSetAttribute(void const* kernel, cudaFuncAttribute attribute, int bytes) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize ||
      static_cast<std::size_t>(bytes) > emulation::most_shared_bytes) {
    return emulation::refuse(cudaErrorInvalidValue);
  }
  std::lock_guard const lock{emulation::state().mutex};
  emulation::state().shared_limits[{this_thread().device, kernel}] = static_cast<std::size_t>(bytes);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return emulation::allocate(address, bytes, this_thread().device);
}
cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return emulation::allocate(address, bytes, emulation::pinned);
}
// gpudiff never calls these two, so they stand for the caller's allocator.
cudaError_t cudaMallocAsync(void** address, std::size_t bytes, cudaStream_t stream) {
  *address = emulation::allocate_for_caller(bytes, stream->device);
  return cudaSuccess;
}
cudaError_t cudaFreeAsync(void* address, cudaStream_t /*stream*/) {
  emulation::free_for_caller(address);
  return cudaSuccess;
}
cudaError_t cudaFree(void* address) { return emulation::release(address); }
cudaError_t cudaFreeHost(void* address) { return emulation::release(address); }

cudaError_t cudaMemcpyAsync(void* to, void const* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (auto copy = emulation::copy_for_caller(to, from, bytes, this_thread().device)) {
    emulation::require_memory(kind == cudaMemcpyDeviceToHost ? to : from, bytes, emulation::pinned);
    if (kind == cudaMemcpyDeviceToHost) emulation::trace("download of the caller's", bytes);
    return emulation::enqueue(stream, std::move(copy));
  }
  emulation::require_memory(to, bytes, kind == cudaMemcpyDeviceToHost ? emulation::pinned : this_thread().device);
  emulation::require_memory(from, bytes, kind == cudaMemcpyHostToDevice ? emulation::pinned : this_thread().device);
  if (kind == cudaMemcpyHostToDevice) emulation::trace("upload", bytes);
  return emulation::enqueue(stream, [=, begin = emulation::tick()] {
    std::memcpy(to, from, bytes);
    if (kind == cudaMemcpyHostToDevice) emulation::note("upload", stream, begin);
  });
}

cudaError_t cudaMemsetAsync(void* address, int byte, std::size_t bytes, cudaStream_t stream) {
  emulation::require_memory(address, bytes, this_thread().device);
  return emulation::enqueue(stream, [=] { std::memset(address, byte, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{this_thread().device, {}};
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  stream->work.wait_for(stream->work.last());
  return emulation::health();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  emulation::require_current(stream->device);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{this_thread().device};
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->device != stream->device) emulation::report_bug("recorded an event on a stream of another device");
  event->stream = stream;
  event->step = stream->work.last();
  return emulation::health();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  emulation::trace("wait", static_cast<std::size_t>(event->device));
  if (event->stream != nullptr) event->stream->work.wait_for(event->step);
  if (emulation::strikes("device_lost")) emulation::state().device_lost = true;
  return emulation::health();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  emulation::require_current(event->device);
  delete event;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
