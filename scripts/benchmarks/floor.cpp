// The least that a job can cost: threads that pread its inputs, optionally write and sync as many bytes as its output
// has, and do nothing else. Usage: gpudiff_floor THREADS OUTPUT OUTPUT_BYTES INPUT...
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr off_t share_bytes = 8 << 20;
constexpr off_t call_bytes = 256 << 10;

struct share {
  int file;
  off_t begin;
  off_t end;
  bool writes;
};

void add_shares(std::vector<share>& shares, int file, off_t size, bool writes) {
  for (off_t begin = 0; begin < size; begin += share_bytes)
    shares.push_back({file, begin, std::min(size, begin + share_bytes), writes});
}

/// Aligned like the page cache: some CPUs copy five times slower to a buffer that is a few bytes off.
struct alignas(4096) page_buffer : std::array<char, call_bytes> {};

bool transfer(share const& part, page_buffer& buffer) {
  for (off_t at = part.begin; at < part.end; at += call_bytes) {
    auto const bytes = static_cast<std::size_t>(std::min(call_bytes, part.end - at));
    ssize_t const moved =
        part.writes ? pwrite(part.file, buffer.data(), bytes, at) : pread(part.file, buffer.data(), bytes, at);
    if (moved != static_cast<ssize_t>(bytes)) return false;
  }
  return true;
}

int failure(char const* what) {
  std::perror(what);
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs("usage: gpudiff_floor THREADS OUTPUT OUTPUT_BYTES INPUT...\n", stderr);
    return 2;
  }
  std::vector<share> shares;
  for (int i = 4; i < argc; ++i) {
    int const input = open(argv[i], O_RDONLY);
    if (input < 0) return failure(argv[i]);
    add_shares(shares, input, lseek(input, 0, SEEK_END), false);
  }
  off_t const output_bytes = std::stoll(argv[3]);
  int const output = output_bytes > 0 ? open(argv[2], O_WRONLY | O_CREAT | O_EXCL, 0644) : -1;
  if (output_bytes > 0 && output < 0) return failure(argv[2]);
  add_shares(shares, output, output_bytes, true);

  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::vector<std::jthread> threads(std::stoul(argv[1]));
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      page_buffer buffer{};
      for (std::size_t i = next++; i < shares.size(); i = next++) {
        if (!transfer(shares[i], buffer)) failed = true;
      }
    }};
  }
  threads.clear();
  return failed || (output >= 0 && fsync(output) != 0) ? failure("transfer") : 0;
}
