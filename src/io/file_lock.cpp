#include "io/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "core/error.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool is_still_at(descriptor const& file, std::string const& path) {
  struct ::stat info {};
  return ::fstat(file.get(), &info) == 0 && status_from(info).is_same_file(status_of(path).value_or(file_status{}));
}

}  // namespace

lock_result try_lock(descriptor const& file) {
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return lock_result::taken;
  return errno == EWOULDBLOCK ? lock_result::busy : lock_result::unsupported;
}

writer_lock::writer_lock(std::string const& path, std::atomic<bool> const& stop)
    : name_{join_path(parent_of(path), formatted(".{}.gpudiff-lock", file_name_of(path).substr(0, 220)))} {
  with_context(path, [&] { create_folders(parent_of(path)); });
  auto const deadline = std::chrono::steady_clock::now() + std::chrono::minutes{10};
  for (;;) {
    file_ = descriptor{::open(name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)};
    int const cause = errno;
    // Another user's lock file may be closed to writing.
    if (!file_.is_open()) file_ = descriptor{::open(name_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW)};
    if (!file_.is_open()) fail(errc::io, "{}: cannot create: {}", path, system_message(cause));
    lock_result const result = try_lock(file_);
    // The last holder removes the file, so a lock on one that is gone is worth nothing.
    if (result == lock_result::unsupported || (result == lock_result::taken && is_still_at(file_, name_))) return;
    if (stop) fail(errc::interrupted, "{}: interrupted while another run was writing it", path);
    if (std::chrono::steady_clock::now() > deadline)
      fail(errc::io, "{}: other runs have been writing it for ten minutes, so nothing was added", path);
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

writer_lock::~writer_lock() { ::unlink(name_.c_str()); }

}  // namespace gpudiff
