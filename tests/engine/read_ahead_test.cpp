#include "engine/scan/read_ahead.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "engine/engine.hpp"
#include "engine/scan/transfers.hpp"
#include "io/local_store.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t chunk_bytes = 8 * mib;

class reading_ahead : public workspace {
 protected:
  /// Holes go through the page cache too, but need no disk and so pass for cached. Each chunk has data at its ends.
  tensor cold_tensor(std::uint64_t bytes) {
    descriptor const file{::open(path("f").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)};
    for (std::uint64_t begin = 0; begin < bytes; begin += chunk_bytes) {
      for (std::uint64_t const offset : {begin, begin + chunk_bytes - 1})
        EXPECT_EQ(::pwrite(file.get(), "x", 1, static_cast<off_t>(offset)), 1);
    }
    EXPECT_EQ(::fsync(file.get()), 0);
    ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    return whole_tensor();
  }

  tensor whole_tensor() {
    auto const file = local_store()->open(path("f"));
    return {{"t", dtype::u8, {file->size()}}, whole_file(file)};
  }

  /// Asks without reading, which would start the kernel's own read-ahead.
  [[nodiscard]] bool is_resident(std::uint64_t offset) const {
    descriptor const file{::open(path("f").c_str(), O_RDONLY | O_CLOEXEC)};
    void* const page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), static_cast<off_t>(offset));
    unsigned char state = 0;
    EXPECT_EQ(::mincore(page, 1, &state), 0);
    ::munmap(page, 1);
    return (state & 1) != 0;
  }

  /// Any of six chunks will do, since a fast disk and a busy processor can make several in a row pass for cached.
  [[nodiscard]] bool is_fetched_soon(std::uint64_t offset) const {
    for (int tries = 0; tries < 20000; ++tries, ::usleep(1000)) {
      for (std::uint64_t back = 0; back < 6; ++back) {
        if (is_resident(offset - back * chunk_bytes)) return true;
      }
    }
    return false;
  }

  /// Whether this file system reads into the page cache at all. Those in memory or in a sandbox may not.
  bool caches_reads(tensor const& entry) {
    bool const was_resident = is_resident(0);
    EXPECT_EQ(entry.where.read(0, 1).size(), 1);
    return !was_resident && is_resident(0);
  }
};

TEST_F(reading_ahead, fetches_a_window_beyond_the_workers_and_no_further) {
  tensor const entry = cold_tensor(1024 * mib);
  if (!caches_reads(entry)) GTEST_SKIP() << "the temporary folder has no page cache of the usual kind";
  scan_plan const plan{.items = {{.inputs = {&entry}}}};
  schedule chunks{plan, chunk_bytes};
  {
    read_ahead fetcher{plan, chunk_bytes, 1};
    // The first chunks may be within the kernel's own reach.
    for (int taken = 0; taken < 8; ++taken) fetcher.keep_ahead_of(chunks.next().value());
    EXPECT_TRUE(is_fetched_soon(188 * mib));
  }
  EXPECT_FALSE(is_resident(512 * mib));
}

TEST_F(reading_ahead, leaves_errors_to_the_workers) {
  tensor const entry = cold_tensor(64 * mib);
  std::filesystem::resize_file(path("f"), 20 * mib);
  device_set devices;
  activity watcher;
  engine runner{devices, {device_choice::kind::cpu}, 2, watcher};
  EXPECT_THAT(error_of([&] { runner.scan({.items = {{.inputs = {&entry}}}}); }),
              AllOf(HasSubstr("tensor 't'"), HasSubstr("shrank")));
}

TEST(read_gap, never_leaves_a_place_just_past_its_source) {
  alignas(4096) std::array<std::byte, 8192> page{};
  for (std::size_t place = 0; place < 4096; place += 21 * kernels::operand_alignment) {
    for (std::uint64_t offset = 1 << 20; offset < (1 << 20) + 4096; ++offset) {
      std::size_t const gap = read_gap(offset, &page.at(place));
      std::uint64_t const ahead = (place + gap - offset) % 4096;
      ASSERT_TRUE(ahead == 0 || ahead >= 32) << place << " from " << offset;
      ASSERT_TRUE(gap <= largest_read_gap && gap % kernels::operand_alignment == 0);
    }
  }
}

}  // namespace
}  // namespace gpudiff
