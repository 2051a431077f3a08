#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/backend.hpp"

// A build without nvcc links no_cuda.cpp in place of the .cu files.
namespace gpudiff::kernels {

/// Eight threads that copy from the page cache are about what PCIe carries.
constexpr unsigned cuda_lanes = 8;

struct cuda_availability {
  int devices = 0;
  std::string reason;     ///< why there are none
  bool is_fault = false;  ///< there is a driver, and it does not work
  /// This build has only PTX for a card, which the driver compiles when the card starts.
  bool lacks_machine_code = false;
};

/// Starts the CUDA runtime, which takes a moment on a machine with GPUs.
cuda_availability find_cuda_devices();

struct card_memory {
  u64 free;
  u64 total;
};

/// Empty if the driver does not tell.
std::optional<card_memory> memory_of_card(int ordinal);

/// `ordinal` counts the devices that CUDA_VISIBLE_DEVICES leaves. Failures, here and in its lanes, are `errc::device`.
std::unique_ptr<backend> open_cuda_backend(int ordinal, unsigned lanes = cuda_lanes);

}  // namespace gpudiff::kernels
