#include "core/prefault.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace gpudiff {

void prefault(void* start, std::size_t bytes) {
  constexpr std::size_t least_bytes = 256 << 10;
  if (bytes < least_bytes) return;
  auto const page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, bytes) == nullptr) return;
  // It is about to be filled, so huge pages waste little.
  for (int const advice : {MADV_HUGEPAGE, MADV_POPULATE_WRITE}) ::madvise(start, bytes / page * page, advice);
}

}  // namespace gpudiff
