#include "io/local_store.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "core/error.hpp"
#include "io/descriptor.hpp"
#include "io/file_changes.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

constexpr char const* broken_link = "is a link to a file that is missing";

std::shared_ptr<descriptor const> open_regular(std::string const& path, file_status& status) {
  // Without O_NONBLOCK, opening a named pipe would hang.
  descriptor opened{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct ::stat info {};
  if (!opened.is_open() || ::fstat(opened.get(), &info) != 0) {
    int const cause = errno;
    if (cause == ENOENT && ::lstat(path.c_str(), &info) == 0) fail(errc::io, "{}", broken_link);
    fail(errc::io, "cannot open: {}", system_message(cause));
  }
  status = status_from(info);
  if (!status.is_regular) fail(errc::io, "is not a regular file; pipes and devices cannot be read out of order");
  return std::make_shared<descriptor const>(std::move(opened));
}

[[noreturn]] void fail_changed() {
  fail(errc::io, "the file was changed or replaced while it was read; run again once it is complete");
}

class local_file;

/// Keeps the most recently used files open, so that any number of shards fits a small `ulimit -n`. Thread-safe.
class descriptor_cache {
 public:
  std::shared_ptr<descriptor const> find(local_file const* file);
  void keep(local_file const* file, std::shared_ptr<descriptor const> opened);
  void forget(local_file const* file);

 private:
  static constexpr std::size_t capacity = 64;

  std::mutex mutex_;
  std::vector<std::pair<local_file const*, std::shared_ptr<descriptor const>>> open_;  // Most recent last.
};

/// It is read with pread, not mmap: memory stays flat, network file systems are faster that way, and a file that
/// shrinks is an error instead of SIGBUS.
class local_file final : public input_file {
 public:
  local_file(std::string path, std::shared_ptr<descriptor_cache> cache);
  local_file(local_file const&) = delete;
  local_file& operator=(local_file const&) = delete;
  ~local_file() override;

  [[nodiscard]] std::string const& path() const override { return path_; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void read_parts(std::uint64_t offset, std::span<iovec> parts) const override;
  void require_unchanged() const override;
  [[nodiscard]] bool is_cached(std::uint64_t offset) const override;
  void fetch(std::uint64_t offset, std::uint64_t bytes) const override;

 private:
  [[nodiscard]] std::shared_ptr<descriptor const> handle() const;
  /// Null where `handle` throws.
  [[nodiscard]] std::shared_ptr<descriptor const> handle_if_intact() const;

  std::string path_;
  std::shared_ptr<descriptor_cache> cache_;
  file_status status_;
};

std::shared_ptr<descriptor const> descriptor_cache::find(local_file const* file) {
  std::lock_guard const lock{mutex_};
  auto const found = std::find_if(open_.rbegin(), open_.rend(), [&](auto const& entry) { return entry.first == file; });
  if (found == open_.rend()) return nullptr;
  std::rotate(open_.rbegin(), found, found + 1);
  return open_.back().second;
}

void descriptor_cache::keep(local_file const* file, std::shared_ptr<descriptor const> opened) {
  std::lock_guard const lock{mutex_};
  if (open_.size() == capacity) open_.erase(open_.begin());
  open_.emplace_back(file, std::move(opened));
}

void descriptor_cache::forget(local_file const* file) {
  std::lock_guard const lock{mutex_};
  std::erase_if(open_, [&](auto const& entry) { return entry.first == file; });
}

local_file::local_file(std::string path, std::shared_ptr<descriptor_cache> cache)
    : path_{std::move(path)}, cache_{std::move(cache)} {
  cache_->keep(this, open_regular(path_, status_));
}

local_file::~local_file() { cache_->forget(this); }

std::shared_ptr<descriptor const> local_file::handle() const {
  if (auto cached = cache_->find(this)) return cached;
  file_status now;
  auto opened = open_regular(path_, now);
  if (now != status_) fail_changed();
  cache_->keep(this, opened);
  return opened;
}

void local_file::read_parts(std::uint64_t offset, std::span<iovec> parts) const {
  if (!handle()->read_at(offset, parts)) {
    fail(errc::io, "the file shrank while it was read: it had {} bytes when opened", size());
  }
}

std::shared_ptr<descriptor const> local_file::handle_if_intact() const {
  try {
    return handle();
  } catch (error const&) {
    return nullptr;
  }
}

bool local_file::is_cached(std::uint64_t offset) const {
  auto const file = handle_if_intact();
  char probe = 0;
  iovec const part{&probe, 1};
  return file && ::preadv2(file->get(), &part, 1, static_cast<off_t>(offset), RWF_NOWAIT) == 1;
}

// Sending to /dev/null is a read without the copy. POSIX_FADV_WILLNEED was slower than no advice at all: it fills the
// cache in single pages, and the kernel cuts each call short at the size of one disk request.
void local_file::fetch(std::uint64_t offset, std::uint64_t bytes) const {
  auto const file = handle_if_intact();
  descriptor const nowhere{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
  auto position = static_cast<off_t>(offset);
  if (file && nowhere.is_open()) ::sendfile(nowhere.get(), file->get(), &position, bytes);
}

void local_file::require_unchanged() const {
  if (status_of(path_) != status_) fail_changed();
}

class file_systems final : public store {
 public:
  explicit file_systems(std::atomic<bool> const* stop) : stop_{stop} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override { return status_of(path); }
  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override { return list_folder(folder); }
  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    return std::make_shared<local_file const>(path, cache_);
  }

  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override {
    struct ::stat info {};
    if (::stat(path.c_str(), &info) == 0) return std::nullopt;
    int const cause = errno;
    if (cause != ENOENT && cause != ENOTDIR) return "cannot open: " + system_message(cause);
    return own_status_of(path) ? std::optional<std::string>{broken_link} : std::nullopt;
  }

  [[nodiscard]] std::string proof(std::string const& path, file_status const& status, bool may_read) const override {
    // The device is left out: it differs between the nodes that mount one file system.
    if (keeps_change_times(path, status)) return formatted("{} {}", status.changed_ns, status.inode);
    if (!may_read || !status.is_regular) return {};
    std::string const key = formatted("{} {} {}", canonical_path(path), status.stamp(), status.changed_ns);
    std::unique_lock lock{mutex_};
    if (auto const known = digests_.find(key); known != digests_.end()) return known->second;
    lock.unlock();
    std::string digest;
    try {
      digest = digest_of_file(*open(path), stop_);
    } catch (error const& cause) {
      if (cause.code() != errc::io) throw;
      return {};  // Whoever reads it will say why.
    }
    lock.lock();
    return digests_[key] = digest;
  }

 private:
  std::atomic<bool> const* stop_;
  mutable std::mutex mutex_;
  /// Many jobs of a run have a file in common.
  mutable std::map<std::string, std::string> digests_;
  std::shared_ptr<descriptor_cache> cache_ = std::make_shared<descriptor_cache>();
};

}  // namespace

std::shared_ptr<store const> local_store(std::atomic<bool> const* stop) {
  return std::make_shared<file_systems const>(stop);
}

}  // namespace gpudiff
