#include "io/file_changes.hpp"

#include <sys/vfs.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/ranges.hpp"

namespace gpudiff {
namespace {

constexpr std::int64_t one_second = 1'000'000'000;

// The numbers by which statfs names file systems.
constexpr std::uint32_t lustre = 0x0BD00BD0;
/// These make up a change time, mostly from the modification time.
constexpr std::array<std::uint32_t, 12> without_change_times{
    0x65735546,  // FUSE, which is most mounts of buckets
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB 2
    0x01021997,  // 9p
    0x786F4256,  // VirtualBox
    0x00004D44,  // FAT
    0x2011BAB0,  // exFAT
    0x5346544E,  // NTFS
    0x7366746E,  // NTFS 3
    0x73717368,  // SquashFS
    0xE0F5E1E2,  // EROFS
    0x00009660,  // ISO 9660
};

}  // namespace

bool keeps_change_times(std::string const& path, file_status const& status) {
  if (char const* const given = std::getenv("GPUDIFF_CHANGE_TIMES"); given != nullptr && *given != '\0') {
    std::string_view const word = given;
    if (word != "trust" && word != "distrust")
      fail(errc::usage, "GPUDIFF_CHANGE_TIMES must be trust or distrust, not '{}'", word);
    return word == "trust";
  }
  struct ::statfs system {};
  if (::statfs(path.c_str(), &system) != 0) return false;
  auto const kind = static_cast<std::uint32_t>(system.f_type);
  // Lustre counts in seconds. Elsewhere a whole second is a time that was made up.
  return kind == lustre || (!contains(without_change_times, kind) && status.changed_ns % one_second != 0);
}

void wait_until_changes_show(file_status const& status) {
  std::int64_t const end_of_tick = status.changed_ns + (status.changed_ns % one_second == 0 ? one_second : 1);
  for (;;) {
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
    std::int64_t const left = end_of_tick - (now.tv_sec * one_second + now.tv_nsec);
    // Further ahead is a server's clock that is off, and no wait would help.
    if (left <= 0 || left > (end_of_tick - status.changed_ns) + one_second / 50) return;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

std::string digest_of_file(input_file const& file, std::atomic<bool> const* stop) {
  hash_stream stream;
  std::vector<std::byte> piece(std::min<std::uint64_t>(file.size(), 256 << 10));
  for (std::uint64_t offset = 0; offset < file.size(); offset += piece.size()) {
    if (stop != nullptr && *stop) fail(errc::interrupted, "interrupted");
    piece.resize(std::min<std::uint64_t>(piece.size(), file.size() - offset));
    with_context(file.path(), [&] { file.read(offset, piece); });
    stream.add(piece);
  }
  return to_hex(stream.finish());
}

}  // namespace gpudiff
