#include "core/error.hpp"
#include "kernels/cuda/cuda_backend.hpp"

namespace gpudiff::kernels {

cuda_availability find_cuda_devices() {
  return {0, "this gpudiff was built without CUDA, which needs nvcc 12 or later"};
}

std::optional<card_memory> memory_of_card(int /*ordinal*/) { return std::nullopt; }

std::unique_ptr<backend> open_cuda_backend(int /*ordinal*/, unsigned /*lanes*/) {
  fail(errc::device, "{}", find_cuda_devices().reason);
}

}  // namespace gpudiff::kernels
