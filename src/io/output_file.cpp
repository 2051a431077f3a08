#include "io/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.hpp"

namespace gpudiff {

void output_file::reserve(std::uint64_t bytes) {
  if (bytes == 0 || ::fallocate(file_.get(), 0, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) {
    fail(errc::io, "{}: cannot write {}: {}", path_, human_bytes(bytes), system_message(errno));
  }
}

void output_file::limit_access(file_readers const& readers) {
  if (readers.is_public()) return;
  struct ::stat info {};
  bool const is_known = ::fstat(file_.get(), &info) == 0;
  mode_t const allowed = S_IRUSR | S_IWUSR | (info.st_gid == readers.group ? readers.mode & S_IRWXG : 0);
  // A mount without permissions refuses this, and shows every file alike.
  if (!is_known ||
      (::fchmod(file_.get(), info.st_mode & allowed) != 0 && errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS))
    fail(errc::io, "{}: cannot make it private: {}", path_, system_message(errno));
}

std::uint64_t output_file::write_and_count(std::uint64_t offset, std::span<iovec> parts) {
  std::uint64_t bytes = 0;
  for (iovec const& part : parts) bytes += part.iov_len;
  with_context(path_, [&] { file_.write_at(offset, parts); });

  // Starts the disk early, so that the final sync has little left to wait for.
  constexpr std::uint64_t writeback_step = 16 << 20;
  std::uint64_t const before = written_.fetch_add(bytes);
  if (before / writeback_step != (before + bytes) / writeback_step) {
    ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  return before + bytes;
}

void output_file::write(std::uint64_t offset, byte_view bytes) {
  iovec part = io_part(bytes);
  write_parts(offset, {&part, 1});
}

void output_file::sync() const {
  if (::fsync(file_.get()) != 0) fail(errc::io, "{}: cannot write: {}", path_, system_message(errno));
}

}  // namespace gpudiff
