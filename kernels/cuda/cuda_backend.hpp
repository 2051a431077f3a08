#pragma once

#include <memory>
#include <string>

#include "kernels/backend.hpp"

// A build without nvcc links no_cuda.cpp in place of the .cu files.
namespace gpudiff::kernels {

struct cuda_availability {
  int devices = 0;
  std::string reason;     ///< why there are none
  bool is_fault = false;  ///< the driver is missing or does not work, as opposed to having no GPU to offer
};

/// Starts the CUDA runtime, which takes a moment on a machine with GPUs.
cuda_availability find_cuda_devices();

/// `ordinal` counts the devices that CUDA_VISIBLE_DEVICES leaves. Failures, here and in its lanes, are `errc::device`.
std::unique_ptr<backend> open_cuda_backend(int ordinal);

}  // namespace gpudiff::kernels
