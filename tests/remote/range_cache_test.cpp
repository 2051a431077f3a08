#include "remote/range_cache.hpp"

#include <gmock/gmock.h>

#include <latch>
#include <random>

namespace gpudiff::remote {
namespace {

class cached_ranges : public testing::Test {
 protected:
  cached_ranges() {
    std::mt19937_64 bits{1};
    for (std::uint64_t& word : words_) word = bits();
  }

  [[nodiscard]] byte_view content() const { return std::as_bytes(std::span{words_}); }

  std::shared_ptr<input_file const> open(std::uint64_t budget) {
    auto const get = [this](wanted_range const& range) {
      on_request_();
      ++requests_;
      bytes_sent_ += range.into.size();
      std::memcpy(range.into.data(), content().data() + range.offset, range.into.size());
      std::string const sent =
          formatted("bytes {}-{}/{}", range.offset, range.offset + range.into.size() - 1, content().size());
      return reply{.status = 206, .headers = {{"content-range", sent}}, .received = range.into.size()};
    };
    return cached_file(std::make_shared<range_cache>(budget), {"s3://b/k", {.size = content().size()}, get});
  }

  [[nodiscard]] bool reads_right(input_file const& file, std::uint64_t offset, std::size_t bytes) const {
    std::vector<std::byte> got(bytes);
    file.read(offset, got);
    return std::memcmp(got.data(), content().data() + offset, bytes) == 0;
  }

  std::vector<std::uint64_t> words_ = std::vector<std::uint64_t>(2 << 20);
  std::function<void()> on_request_ = [] {};
  std::atomic<std::uint64_t> requests_ = 0, bytes_sent_ = 0;
};

TEST_F(cached_ranges, give_the_files_bytes_to_threads_that_crowd_a_small_budget) {
  auto const file = open(300'000);
  std::vector<std::jthread> readers;
  for (unsigned seed = 0; seed < 4; ++seed) {
    readers.emplace_back([&, seed] {
      std::mt19937 random{seed};
      for (int i = 0; i < 150; ++i) {
        file->fetch(random() % 1'000'000, random() % 100'000);
        EXPECT_TRUE(reads_right(*file, random() % 1'000'000, 1 + random() % 100'000));
      }
    });
  }
}

TEST_F(cached_ranges, fetch_a_run_of_small_reads_once_in_few_requests) {
  auto const file = open(64 << 20);
  for (std::uint64_t at = 0; at < content().size(); at += 4096) ASSERT_TRUE(reads_right(*file, at, 4096));
  EXPECT_EQ(bytes_sent_, content().size());
  EXPECT_LT(requests_, 100);
}

TEST_F(cached_ranges, that_were_announced_are_fetched_at_once) {
  std::latch all_under_way{3};
  on_request_ = [&] { all_under_way.arrive_and_wait(); };
  auto const file = open(64 << 20);
  for (std::uint64_t const at : {0, 1'000'000, 2'000'000}) file->fetch(at, 1000);
  EXPECT_TRUE(reads_right(*file, 1'000'000, 1000));
}

TEST_F(cached_ranges, report_a_failure_to_its_reader_and_do_not_keep_it) {
  auto const file = open(1 << 20);
  on_request_ = [] { fail_remote("down"); };
  EXPECT_THROW(static_cast<void>(reads_right(*file, 5, 10)), remote_error);
  on_request_ = [] {};
  EXPECT_TRUE(reads_right(*file, 5, 10));
  EXPECT_THROW(static_cast<void>(reads_right(*file, content().size() - 1, 2)), error);
}

}  // namespace
}  // namespace gpudiff::remote
