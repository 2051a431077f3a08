#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/error.hpp"
#include "io/paths.hpp"
#include "io/temporary.hpp"

namespace gpudiff {

atomic_file::atomic_file(std::string path) : output_file{std::move(path)} {
  struct ::stat existing {};
  bool const exists = ::stat(path_.c_str(), &existing) == 0;
  if (names_folder(path_) || (exists && !S_ISREG(existing.st_mode))) {
    fail(errc::refused, "{}: is a folder, a device or a pipe; name a file to write", path_);
  }
  temporary_file made = create_temporary(path_);
  temporary_ = std::move(made.name);
  file_ = std::move(made.file);
  if (exists) ::fchmod(file_.get(), existing.st_mode & 0777);
}

atomic_file::~atomic_file() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void atomic_file::append(std::string_view text) {
  write(appended_, bytes_in(text));
  appended_ += text.size();
}

void atomic_file::seal() {
  sync();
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

void write_file_atomically(std::string const& path, std::string_view content) {
  atomic_file file{path};
  file.append(content);
  file.commit();
}

}  // namespace gpudiff
