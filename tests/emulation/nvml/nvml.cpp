// The part of NVML that gpudiff calls, for the emulation's cards, whose bus ids end in their numbers.
#include <array>
#include <cstdlib>
#include <cstring>

namespace {

std::array<char, 11> card_names{"0123456789"};

struct nvml_memory {
  unsigned long long total, free, used;
};

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(char const* bus_id, void** card) {
  *card = std::strchr(card_names.data(), bus_id[std::strlen(bus_id) - 1]);
  return *card != nullptr ? 0 : 2;
}

int nvmlDeviceGetMemoryInfo(void* card, nvml_memory* memory) {
  char const* const full = std::getenv("GPUDIFF_EMULATION_FULL");
  bool const is_full = full != nullptr && std::strchr(full, *static_cast<char*>(card)) != nullptr;
  memory->total = 80ULL << 30;
  memory->free = is_full ? 3ULL << 30 : memory->total;
  memory->used = memory->total - memory->free;
  return 0;
}
}
