#include "kernels/cuda/caller_memory.cuh"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/resident.cuh"

namespace gpudiff::kernels {
namespace {

constexpr u32 gather_threads = 256;

struct gather_request {
  memory_view view;
  u64 first_byte;
  u32 bytes;
  u32 blocks;
  device_pointer<u8> out;
};

__global__ void gather_view(gather_request const request) {
  gather_resident(request.view, request.first_byte, request.bytes, &request.out[0],
                  blockIdx.x * gather_threads + threadIdx.x, request.blocks * gather_threads);
}

/// The way to the host, for one thread at a time.
class download_path {
 public:
  static constexpr std::size_t most_bytes = 1 << 20;

  void copy(memory_view const& view, u64 offset, std::span<std::byte> out) {
    std::span<u8> const pinned = host_.at_least(most_bytes).first(out.size());
    if (view.rank == 0) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the caller gave a number.
      auto const* const from = reinterpret_cast<void const*>(view.address + offset);
      check_cuda(cudaMemcpyAsync(pinned.data(), from, out.size(), cudaMemcpyDeviceToHost, queue_.get()),
                 "copying a tensor from the device");
    } else {
      constexpr u32 block_bytes = 4096;
      auto const bytes = static_cast<u32>(out.size());
      gathered_.reserve(most_bytes);
      gather_request const request{view, offset, bytes, (bytes + block_bytes - 1) / block_bytes, gathered_.get()};
      launch_async(gather_view, request.blocks, gather_threads, 0, queue_.get(), request);
      gathered_.download_async(pinned, queue_.get());
    }
    queue_.wait();
    std::memcpy(out.data(), pinned.data(), out.size());
  }

 private:
  pinned_buffer<u8> host_;
  device_buffer<u8> gathered_;
  stream queue_;
};

class cuda_card_access final : public card_access {
 public:
  explicit cuda_card_access(int ordinal) : ordinal_{ordinal} {}
  cuda_card_access(cuda_card_access const&) = delete;
  cuda_card_access& operator=(cuda_card_access const&) = delete;
  ~cuda_card_access() override { cudaSetDevice(ordinal_); }

  [[nodiscard]] std::uintptr_t stream_handle() const override {
    return reinterpret_cast<std::uintptr_t>(for_caller_.get());
  }

  void wait_for_caller() override {
    use_device(ordinal_);
    std::lock_guard const lock{waiting_};
    for_caller_.wait();
  }

  void download(memory_view const& view, u64 offset, std::span<std::byte> out) override {
    use_device(ordinal_);
    shared_path& shared = paths_.at(turn_++ % paths_.size());
    std::lock_guard const lock{shared.mutex};
    if (!shared.path) shared.path = std::make_unique<download_path>();
    for (std::size_t done = 0; done < out.size(); done += download_path::most_bytes)
      shared.path->copy(view, offset + done, out.subspan(done, std::min(out.size() - done, download_path::most_bytes)));
  }

 private:
  struct shared_path {
    std::mutex mutex;
    std::unique_ptr<download_path> path;
  };

  int ordinal_;
  std::mutex waiting_;
  stream for_caller_;
  std::atomic<std::size_t> turn_ = 0;
  std::array<shared_path, 8> paths_;
};

}  // namespace

std::unique_ptr<card_access> open_card_access(int ordinal) {
  use_device(ordinal);
  return std::make_unique<cuda_card_access>(ordinal);
}

}  // namespace gpudiff::kernels
