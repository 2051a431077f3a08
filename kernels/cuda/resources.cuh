#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>

#include "core/error_type.hpp"

// Owners of CUDA resources. Constructors throw; destructors cannot, and a dead context has nothing left to free.
namespace gpudiff::kernels {

[[noreturn]] inline void fail_cuda(char const* doing, char const* cause) {
  throw error{errc::device, std::string{"CUDA failed while "} + doing + ": " + cause};
}

inline void check_cuda(cudaError_t status, char const* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next launch on this thread would report it again.
  fail_cuda(doing, cudaGetErrorString(status));
}

/// An address on the device. Only device code can index it, so the host cannot read one by mistake.
template <typename T>
class device_pointer {
 public:
  device_pointer() = default;
  explicit device_pointer(T* address) : address_{address} {}

  __device__ T& operator[](std::size_t index) const {
#ifndef __CUDACC__
    emulation::require_device_code();
#endif
    return address_[index];
  }

 private:
  T* address_ = nullptr;
};

inline void use_device(int ordinal) { check_cuda(cudaSetDevice(ordinal), "selecting the device"); }

/// Uninitialised device memory that grows on demand, losing its content.
template <typename T>
class device_buffer {
 public:
  device_buffer() = default;
  /// Allocates nothing while this part of another's memory is enough.
  device_buffer(T* lent, std::size_t count) : address_{lent}, capacity_{count} {}

  /// Returns whether it allocated.
  bool reserve(std::size_t count) {
    if (count <= capacity_) return false;
    memory_.reset();
    capacity_ = 0;
    void* address = nullptr;
    check_cuda(cudaMalloc(&address, count * sizeof(T)), "allocating device memory");
    memory_.reset(static_cast<T*>(address));
    address_ = memory_.get();
    capacity_ = count;
    return true;
  }

  void zero_async(std::size_t count, cudaStream_t stream) {
    check_cuda(cudaMemsetAsync(address_, 0, count * sizeof(T), stream), "clearing device memory");
  }

  void upload_async(std::span<T const> from, cudaStream_t stream, std::size_t first = 0) {
    if (from.empty()) return;
    check_cuda(cudaMemcpyAsync(address_ + first, from.data(), from.size_bytes(), cudaMemcpyHostToDevice, stream),
               "copying to the device");
  }

  void download_async(std::span<T> to, cudaStream_t stream, std::size_t first = 0) const {
    if (to.empty()) return;
    check_cuda(cudaMemcpyAsync(to.data(), address_ + first, to.size_bytes(), cudaMemcpyDeviceToHost, stream),
               "copying from the device");
  }

  [[nodiscard]] device_pointer<T> get() const { return device_pointer<T>{address_}; }
  /// For lending parts of it. The host must not read there.
  [[nodiscard]] T* address() const { return address_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  struct release {
    void operator()(T* address) const noexcept { cudaFree(address); }
  };
  std::unique_ptr<T, release> memory_;
  T* address_ = nullptr;
  std::size_t capacity_ = 0;
};

/// Page-locked host memory, which the device copies without the CPU. It grows on demand, losing its content.
template <typename T>
class pinned_buffer {
 public:
  pinned_buffer() = default;
  /// Allocates nothing while this part of another's memory is enough.
  explicit pinned_buffer(std::span<T> lent) : room_{lent} {}

  std::span<T> at_least(std::size_t count) {
    if (count > room_.size()) {
      room_ = {};
      own_.reset();
      void* address = nullptr;
      check_cuda(cudaHostAlloc(&address, count * sizeof(T), cudaHostAllocDefault), "allocating pinned memory");
      own_.reset(static_cast<T*>(address));
      room_ = {own_.get(), count};
    }
    return room_;
  }

  std::span<T> first(std::size_t count) { return at_least(count).first(count); }

 private:
  struct release {
    void operator()(T* address) const noexcept { cudaFreeHost(address); }
  };
  std::unique_ptr<T, release> own_;
  std::span<T> room_;
};

/// Drains before it is destroyed: declare it after the buffers that its work uses.
class stream {
 public:
  stream() { check_cuda(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "creating a stream"); }
  stream(stream const&) = delete;
  stream& operator=(stream const&) = delete;
  ~stream() {
    cudaStreamSynchronize(handle_);
    cudaStreamDestroy(handle_);
  }

  [[nodiscard]] cudaStream_t get() const { return handle_; }
  void wait() const { check_cuda(cudaStreamSynchronize(handle_), "waiting for the device"); }

 private:
  cudaStream_t handle_ = nullptr;
};

class event {
 public:
  /// A waiting thread sleeps: a batch job has few cores, and the other readers need them.
  event() {
    check_cuda(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming | cudaEventBlockingSync), "creating an event");
  }
  event(event const&) = delete;
  event& operator=(event const&) = delete;
  ~event() { cudaEventDestroy(handle_); }

  void record(cudaStream_t queue) { check_cuda(cudaEventRecord(handle_, queue), "recording an event"); }
  void wait() const { check_cuda(cudaEventSynchronize(handle_), "waiting for the device"); }

 private:
  cudaEvent_t handle_ = nullptr;
};

}  // namespace gpudiff::kernels
