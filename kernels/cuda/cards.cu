// What can be asked about the cards before one is started.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <array>
#include <sstream>

#include "kernels/cuda/cuda_backend.hpp"

namespace gpudiff::kernels {
namespace {

/// NVML comes with the driver, and answers without a context, which would itself take some 400 MiB of the card.
std::optional<card_memory> ask_nvml(int ordinal) {
  struct nvml_memory {
    unsigned long long total, free, used;
  };
  // It stays loaded, since it may have started threads.
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  auto const start = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  auto const stop = reinterpret_cast<int (*)()>(dlsym(library, "nvmlShutdown"));
  auto const find = reinterpret_cast<int (*)(char const*, void**)>(dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"));
  auto const measure = reinterpret_cast<int (*)(void*, nvml_memory*)>(dlsym(library, "nvmlDeviceGetMemoryInfo"));
  if (start == nullptr || stop == nullptr || find == nullptr || measure == nullptr || start() != 0) return std::nullopt;
  // NVML numbers the cards in its own order, and ignores CUDA_VISIBLE_DEVICES.
  std::array<char, 32> bus_id{};
  void* card = nullptr;
  nvml_memory memory{};
  bool const is_known = cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), ordinal) == cudaSuccess &&
                        find(bus_id.data(), &card) == 0 && measure(card, &memory) == 0;
  stop();
  if (!is_known) return std::nullopt;
  return card_memory{memory.free, memory.total};
}

/// Machine code runs on later cards of its generation too.
bool has_machine_code_for(int ordinal) {
  int major = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, ordinal);
  std::istringstream built{GPUDIFF_MACHINE_CODE};
  for (int capability = 0; built >> capability;) {
    if (capability / 10 == major && capability % 10 <= minor) return true;
  }
  return false;
}

}  // namespace

cuda_availability find_cuda_devices() {
  int devices = 0;  // Left unwritten when there is no driver.
  cudaError_t const status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess && devices > 0) {
    cuda_availability found{devices, {}};
    for (int i = 0; i < devices; ++i) found.lacks_machine_code = found.lacks_machine_code || !has_machine_code_for(i);
    return found;
  }
  cudaGetLastError();
  if (status == cudaSuccess || status == cudaErrorNoDevice) return {0, "no GPU is visible; see CUDA_VISIBLE_DEVICES"};
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return {0, "no NVIDIA driver is installed"};
  if (status != cudaErrorInsufficientDriver)
    return {0, std::string{"CUDA did not start: "} + cudaGetErrorString(status), true};
  return {0,
          "the NVIDIA driver is too old: it supports CUDA " + std::to_string(driver / 1000) +
              ", and this gpudiff was built for CUDA " + std::to_string(CUDART_VERSION / 1000),
          true};
}

std::optional<card_memory> memory_of_card(int ordinal) {
  if (std::optional<card_memory> const memory = ask_nvml(ordinal)) return memory;
  // A container may lack NVML, and it does not tell of a MIG slice.
  std::size_t free = 0;
  std::size_t total = 0;
  bool const is_known = cudaSetDevice(ordinal) == cudaSuccess && cudaMemGetInfo(&free, &total) == cudaSuccess;
  cudaGetLastError();
  if (!is_known) return std::nullopt;
  return card_memory{free, total};
}

}  // namespace gpudiff::kernels
