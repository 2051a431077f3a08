#include "io/atomic_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <set>

#include "core/error.hpp"
#include "io/folder_record.hpp"
#include "io/paths.hpp"

namespace gpudiff {

class atomic_folder::member_file final : public output_file {
 public:
  member_file(std::string shown, std::string place, std::uint64_t size, std::uint64_t bulk, file_readers const& readers)
      : output_file{std::move(shown)}, place_{std::move(place)}, bulk_{bulk} {
    with_context(path_, [&] { create_folders(parent_of(place_)); });
    open(O_CREAT | O_EXCL);
    limit_access(readers);
    reserve(size);
    file_ = descriptor{};
  }

  void write_parts(std::uint64_t offset, std::span<iovec> parts) override {
    {
      std::lock_guard const lock{mutex_};
      if (!file_.is_open()) open(0);
    }
    if (write_and_count(offset, parts) == bulk_) seal();
  }

  void seal() {
    std::lock_guard const lock{mutex_};
    if (file_.is_open()) sync();
    file_ = descriptor{};
  }

  [[nodiscard]] std::string const& place() const { return place_; }

 private:
  void open(int flags) {
    file_ = descriptor{::open(place_.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666)};
    if (!file_.is_open()) fail(errc::io, "{}: cannot create: {}", path_, system_message(errno));
  }

  std::string place_;
  std::uint64_t bulk_;
  std::mutex mutex_;
};

void require_place_for_folder(std::string const& path) {
  std::string const target = canonical_path(path);
  std::optional<file_status> const status = status_of(target);
  if (!status) return;
  if (!status->is_folder) fail(errc::refused, "{}: is a file; name another folder to write", path);
  // Neither can be renamed away: one is refused, and the other would leave the shell in a deleted folder.
  bool const is_mount_point = status->device != status_of(parent_of(target)).value_or(*status).device;
  if (is_mount_point || holds(target, canonical_path("."))) {
    fail(errc::refused, "{}: {}, and an output folder is replaced as a whole; name a new folder inside it", path,
         is_mount_point ? "is a mount point" : "is or holds the current folder");
  }
}

std::optional<std::string> loss_in_replacing(std::string const& path) {
  std::optional<std::string> const name = foreign_file_in(canonical_path(path));
  if (!name) return std::nullopt;
  return formatted(
      "{}: the folder holds {}, which is not as gpudiff wrote it, and would be replaced as a whole; write to another "
      "folder, or move or delete this one",
      path, *name);
}

atomic_folder::atomic_folder(std::string path) : path_{std::move(path)}, target_{canonical_path(path_)} {
  require_place_for_folder(path_);
  lock_ = create_temporary(target_);
  folder_ = new_folder_of(lock_.name);
  if (::mkdir(folder_.c_str(), 0777) != 0) {
    int const cause = errno;
    remove_temporary(lock_.name, target_);
    fail(errc::io, "{}: cannot create: {}", path_, system_message(cause));
  }
  if (struct ::stat existing{}; ::stat(target_.c_str(), &existing) == 0)
    ::chmod(folder_.c_str(), (existing.st_mode & 07777) | S_IRWXU);
}

atomic_folder::~atomic_folder() {
  files_.clear();  // Over NFS an open file keeps its folder alive.
  remove_temporary(lock_.name, target_);
}

output_file& atomic_folder::add(std::string const& name, std::uint64_t size, std::uint64_t bulk,
                                file_readers const& readers) {
  return *files_.emplace_back(
      std::make_unique<member_file>(join_path(path_, name), join_path(folder_, name), size, bulk, readers));
}

void atomic_folder::seal(std::size_t file) { files_.at(file)->seal(); }

void atomic_folder::commit(std::atomic<bool> const& stop) {
  for (auto const& file : files_) file->seal();
  std::string const record = record_of_folder(folder_, stop);
  add(folder_record_name, 0, record.size()).write(0, bytes_in(record));
  std::set<std::string> folders;
  for (auto const& file : files_) folders.insert(parent_of(file->place()));
  for (std::string const& folder : folders) sync_folder(folder);
  if (auto const loss = loss_in_replacing(path_)) fail(errc::refused, "{}", *loss);
  take_place_of_target();
  sync_folder(parent_of(target_));
}

void atomic_folder::take_place_of_target() {
  if (std::rename(folder_.c_str(), target_.c_str()) == 0) return;
  if (errno == ENOTEMPTY || errno == EEXIST) {
    if (::renameat2(AT_FDCWD, folder_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) return;
    // Network file systems cannot exchange. After a kill between these two steps, the next run puts the old one back.
    if (std::rename(target_.c_str(), old_folder_of(lock_.name).c_str()) == 0 &&
        std::rename(folder_.c_str(), target_.c_str()) == 0)
      return;
  }
  fail(errc::io, "{}: cannot replace: {}", path_, system_message(errno));
}

}  // namespace gpudiff
