#include "tests/emulation/caller_memory.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstring>
#include <memory>

#include "tests/emulation/device_code.hpp"
#include "tests/emulation/settings.hpp"

namespace emulation {
namespace {

/// Each allocation has a range of addresses this long, so an address gives its allocation without a lock.
constexpr std::size_t range_bytes = std::size_t{1} << 24;
constexpr std::size_t most_ranges = 1024;

struct caller_allocation {
  std::unique_ptr<char[]> content;
  std::size_t bytes = 0;
  int device = 0;
  std::atomic<int> queued_writes = 0;
};

struct caller_space {
  char* start = static_cast<char*>(
      mmap(nullptr, most_ranges* range_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::array<caller_allocation, most_ranges> allocations;
  std::atomic<std::size_t> used = 0;

  [[nodiscard]] std::uint64_t offset_of(void const* address) const {
    return reinterpret_cast<std::uint64_t>(address) - reinterpret_cast<std::uint64_t>(start);
  }
  [[nodiscard]] bool has(void const* address) const { return offset_of(address) < most_ranges * range_bytes; }
  caller_allocation& at(std::uint64_t offset) { return allocations.at(offset / range_bytes); }

  char* content_at(std::uint64_t offset, std::size_t bytes) {
    if (offset >= most_ranges * range_bytes || offset % range_bytes + bytes > at(offset).bytes)
      report_bug("read or wrote outside the caller's tensor");
    return at(offset).content.get() + offset % range_bytes;
  }

  char const* readable_at(std::uint64_t offset, std::size_t bytes) {
    char const* const content = content_at(offset, bytes);
    if (at(offset).queued_writes != 0) report_bug("read the caller's tensor without waiting for what writes it");
    return content;
  }
};

caller_space& space() {
  static caller_space shared;
  return shared;
}

}  // namespace

void* allocate_for_caller(std::size_t bytes, int device) {
  std::size_t const number = space().used++;
  caller_allocation& made = space().allocations.at(number);
  made.content = std::make_unique<char[]>(bytes);
  made.bytes = bytes;
  made.device = device;
  return space().start + number * range_bytes;
}

void free_for_caller(void* address) {
  caller_allocation& freed = space().at(space().offset_of(address));
  freed.content.reset();
  freed.bytes = 0;
}

std::function<void()> copy_for_caller(void* to, void const* from, std::size_t bytes, int device) {
  bool const writes = space().has(to);
  if (!writes && !space().has(from)) return {};
  std::uint64_t const offset = space().offset_of(writes ? to : from);
  caller_allocation& own = space().at(offset);
  if (own.device != device) report_bug("copied the caller's tensor on another device");
  if (!writes) return [=] { std::memcpy(to, space().readable_at(offset, bytes), bytes); };
  ++own.queued_writes;
  return [=, &own] {
    std::memcpy(space().content_at(offset, bytes), from, bytes);
    --own.queued_writes;
  };
}

void const* caller_memory(std::uint64_t address, std::size_t bytes) {
  require_device_code();
  if (address % bytes != 0) report_bug("a load from the caller's tensor is misaligned");
  return space().readable_at(address - reinterpret_cast<std::uint64_t>(space().start), bytes);
}

}  // namespace emulation
