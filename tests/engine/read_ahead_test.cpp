#include "engine/scan/read_ahead.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "engine/engine.hpp"
#include "engine/scan/transfers.hpp"
#include "formats/views/rearranged.hpp"
#include "io/local_store.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t chunk_bytes = 8 * mib;

/// A file of which nothing is ever cached. It notes how far it was asked to fetch.
class cold_file final : public input_file {
 public:
  [[nodiscard]] std::string const& path() const override { return path_; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void read_parts(std::uint64_t /*offset*/, std::span<iovec> /*parts*/) const override {
    fail(errc::io, "it was read");
  }
  void require_unchanged() const override {}
  [[nodiscard]] bool is_cached(std::uint64_t /*offset*/) const override { return false; }
  void fetch(std::uint64_t offset, std::uint64_t bytes) const override {
    std::lock_guard const lock{mutex_};
    furthest_ = std::max(furthest_, offset + bytes);
    fetched_.notify_all();
  }

  /// Waits for it to get that far.
  [[nodiscard]] std::uint64_t furthest(std::uint64_t awaited) const {
    std::unique_lock lock{mutex_};
    fetched_.wait_for(lock, std::chrono::seconds{60}, [&] { return furthest_ >= awaited; });
    return furthest_;
  }

 private:
  std::string path_ = "cold";
  file_status status_{.size = 1024 * mib};
  mutable std::mutex mutex_;
  mutable std::condition_variable fetched_;
  mutable std::uint64_t furthest_ = 0;
};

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

  /// Whether this file system reads into the page cache at all. Those in memory or in a sandbox may not.
  bool caches_reads(tensor const& entry) {
    bool const was_resident = is_resident(0);
    EXPECT_EQ(entry.where.read(0, 1).size(), 1);
    return !was_resident && is_resident(0);
  }
};

TEST_F(reading_ahead, fetches_a_window_beyond_the_workers_and_no_further) {
  for (bool const is_view : {false, true}) {
    auto const file = std::make_shared<cold_file>();
    tensor const entry{{"t", dtype::u8, {file->size()}},
                       is_view ? byte_swapped(whole_file(file), 2) : whole_file(file)};
    scan_plan const plan{.items = {scan_item{}.add_input(entry)}};
    schedule chunks{plan, chunk_bytes};
    {
      read_ahead fetcher{plan, chunk_bytes, 1};
      for (int taken = 0; taken < 8; ++taken) fetcher.keep_ahead_of(chunks.next().value());
      EXPECT_EQ(file->furthest(192 * mib), 192 * mib);
    }
    EXPECT_EQ(file->furthest(0), 192 * mib);
  }
}

TEST_F(reading_ahead, a_local_file_fetches_into_the_page_cache) {
  tensor const entry = cold_tensor(1024 * mib);
  if (!caches_reads(entry)) GTEST_SKIP() << "the temporary folder has no page cache of the usual kind";
  input_file const& file = *entry.where.data->plain_file();
  file.fetch(184 * mib, chunk_bytes);
  EXPECT_TRUE(is_resident(188 * mib) && file.is_cached(188 * mib));
  EXPECT_FALSE(is_resident(512 * mib));
}

TEST_F(reading_ahead, leaves_errors_to_the_workers) {
  tensor const entry = cold_tensor(64 * mib);
  std::filesystem::resize_file(path("f"), 20 * mib);
  device_set devices;
  activity watcher;
  engine runner{devices, {device_choice::kind::cpu}, 2, watcher};
  EXPECT_THAT(error_of([&] { runner.scan({.items = {scan_item{}.add_input(entry)}}); }),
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
