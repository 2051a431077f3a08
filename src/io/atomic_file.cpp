#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <map>
#include <set>

#include "core/error.hpp"
#include "io/file_lock.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// The random digits and ".tmp".
constexpr std::size_t suffix_bytes = 20;

std::string temporary_prefix(std::string const& path) {
  constexpr std::size_t longest_stem = 220;  // Leaves room for the rest within NAME_MAX.
  return formatted(".{}.gpudiff-", file_name_of(path).substr(0, longest_stem));
}

std::string temporary_name(std::string const& path) {
  std::uint64_t unique = 0;
  if (::getentropy(&unique, sizeof unique) != 0)
    fail(errc::io, "{}: cannot name a temporary file: {}", path, system_message(errno));
  return join_path(parent_of(path), formatted("{}{:016x}.tmp", temporary_prefix(path), unique));
}

/// Makes the rename durable. Some file systems cannot sync a folder; the file is whole either way.
void sync_folder(std::string const& folder) {
  descriptor const handle{::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (handle.is_open()) ::fsync(handle.get());
}

/// A live writer holds a lock on its file. Where there are no locks, an hour of silence has to do.
void remove_if_abandoned(std::string const& path) {
  descriptor const file{::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  lock_result const result = file.is_open() ? try_lock(file) : lock_result::unsupported;
  std::int64_t const modified = status_of(path).value_or(file_status{}).modified_ns / 1'000'000'000;
  if (result == lock_result::taken || (result == lock_result::unsupported && std::time(nullptr) - modified > 3600))
    ::unlink(path.c_str());
}

}  // namespace

atomic_file::atomic_file(std::string path) : path_{std::move(path)} {
  struct ::stat existing {};
  bool const exists = ::stat(path_.c_str(), &existing) == 0;
  if (path_.ends_with('/') || (exists && !S_ISREG(existing.st_mode))) {
    fail(errc::refused, "{}: is a folder, a device or a pipe; name a file to write", path_);
  }
  with_context(path_, [&] { create_folders(parent_of(path_)); });
  while (temporary_.empty()) {
    std::string const name = temporary_name(path_);
    file_ = descriptor{::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    if (!file_.is_open()) fail(errc::io, "{}: cannot create: {}", path_, system_message(errno));
    // Until it is locked, another run may take it for a leftover.
    lock_result const result = try_lock(file_);
    if (result == lock_result::unsupported || (result == lock_result::taken && status_of(name))) temporary_ = name;
  }
  if (exists) ::fchmod(file_.get(), existing.st_mode & 0777);
}

atomic_file::~atomic_file() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void atomic_file::reserve(std::uint64_t bytes) {
  if (bytes == 0 || ::fallocate(file_.get(), 0, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) {
    fail(errc::io, "{}: cannot write {}: {}", path_, human_bytes(bytes), system_message(errno));
  }
}

void atomic_file::write(std::uint64_t offset, std::span<iovec> parts) {
  std::uint64_t bytes = 0;
  for (iovec const& part : parts) bytes += part.iov_len;
  with_context(path_, [&] { file_.write_at(offset, parts); });

  // Starts the disk early, so that the final sync has little left to wait for.
  constexpr std::uint64_t writeback_step = 16 << 20;
  std::uint64_t const before = written_.fetch_add(bytes);
  if (before / writeback_step != (before + bytes) / writeback_step) {
    ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

void atomic_file::write(std::uint64_t offset, byte_view bytes) {
  iovec part = io_part(bytes);
  write(offset, {&part, 1});
}

void atomic_file::append(std::string_view text) {
  write(appended_, bytes_in(text));
  appended_ += text.size();
}

void atomic_file::seal() {
  if (::fsync(file_.get()) != 0) fail(errc::io, "{}: cannot write: {}", path_, system_message(errno));
  // Some mounts store a file when it is closed. The copy of the descriptor keeps the lock until after the rename.
  file_ = descriptor{::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)};
}

void atomic_file::commit() {
  seal();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail(errc::io, "{}: cannot replace: {}", path_, system_message(errno));
  }
  temporary_.clear();
  sync_folder(parent_of(path_));
}

bool atomic_file::commit_if_absent() {
  seal();
  if (::linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, path_.c_str(), 0) == 0) {
    sync_folder(parent_of(path_));
    return true;
  }
  // Over NFS, a repeated request reports its own success as "exists".
  if (errno == EEXIST)
    return status_of(path_).value_or(file_status{}).is_same_file(status_of(temporary_).value_or(file_status{}));
  if (::renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) == 0) {
    temporary_.clear();
    sync_folder(parent_of(path_));
    return true;
  }
  if (errno == EEXIST) return false;
  fail(errc::io,
       "{}: cannot publish: {}; shards need hard links or a rename that never replaces, so put --out on another file "
       "system",
       path_, system_message(errno));
}

bool publish_file_once(std::string const& path, std::string_view content) {
  atomic_file file{path};
  file.append(content);
  return file.commit_if_absent();
}

void remove_temporary_files(std::span<std::string const> targets) {
  std::map<std::string, std::set<std::string>> prefixes_by_folder;
  for (std::string const& target : targets)
    prefixes_by_folder[parent_of(absolute_path(target))].insert(temporary_prefix(target));
  for (auto const& [folder, prefixes] : prefixes_by_folder) {
    if (::access(folder.c_str(), R_OK) != 0 || !is_folder(folder)) continue;
    for (std::string const& name : list_folder(folder)) {
      if (name.ends_with(".tmp") && prefixes.contains(name.substr(0, name.size() - suffix_bytes)))
        remove_if_abandoned(join_path(folder, name));
    }
  }
}

void write_file_atomically(std::string const& path, std::string_view content) {
  atomic_file file{path};
  file.append(content);
  file.commit();
}

}  // namespace gpudiff
