#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/bytes.hpp"

// The one interface through which inputs are found and read. The formats know no other.
namespace gpudiff {

/// Who may read a file.
struct file_readers {
  /// Permission bits, as `chmod` takes them.
  std::uint32_t mode = 0666;
  std::uint32_t group = 0;

  [[nodiscard]] bool is_public() const { return (mode & 04) != 0; }
  /// For those whom both allow.
  [[nodiscard]] file_readers limited_by(file_readers const& other) const {
    bool const have_other_groups = !is_public() && !other.is_public() && group != other.group;
    return {mode & other.mode & (have_other_groups ? 0707 : 0777), is_public() ? other.group : group};
  }
  bool operator==(file_readers const&) const = default;
};

/// What tells one state of a file from another without reading it.
struct file_status {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  /// The last change of any kind. Unlike the time above, no program can set it.
  std::int64_t changed_ns = 0;
  file_readers readers{};
  bool is_folder = false;
  bool is_regular = false;
  /// A remote file's ETag or hash. Empty for a local one.
  std::string version{};

  /// The same for every copy of a file that keeps its time, but also for other content of that size and time.
  /// `store::proof` tells those apart.
  [[nodiscard]] std::string stamp() const {
    return formatted("{} {}", size, version.empty() ? std::to_string(modified_ns) : version);
  }
  bool operator==(file_status const&) const = default;
  [[nodiscard]] bool is_same_file(file_status const& other) const {
    return device == other.device && inode == other.inode;
  }
};

/// A file as it was when it was opened. Its errors leave the path to the caller. Thread-safe.
class input_file {
 public:
  virtual ~input_file() = default;

  [[nodiscard]] virtual std::string const& path() const = 0;
  [[nodiscard]] virtual file_status const& status() const = 0;
  [[nodiscard]] std::uint64_t size() const { return status().size; }

  /// Fills all of `parts` from consecutive bytes, or throws.
  virtual void read_parts(std::uint64_t offset, std::span<iovec> parts) const = 0;
  void read(std::uint64_t offset, byte_span out) const {
    iovec part{out.data(), out.size()};
    read_parts(offset, {&part, 1});
  }

  /// Throws if the file was written to or replaced since it was opened: what was read may mix two versions.
  virtual void require_unchanged() const = 0;

  /// Whether each read costs a round trip over a network.
  [[nodiscard]] virtual bool is_distant() const { return false; }
  /// False if reading this byte would have to wait for a disk. It never waits itself.
  [[nodiscard]] virtual bool is_cached(std::uint64_t /*offset*/) const { return true; }
  /// Makes a later read of this range quick. Only a distant file returns before it is so. A failure is left for that
  /// read to report.
  virtual void fetch(std::uint64_t /*offset*/, std::uint64_t /*bytes*/) const {}
};

using pinned_revisions = std::map<std::string, std::string>;

/// Files and folders under paths whose parts are joined by `/`. Thread-safe.
class store {
 public:
  virtual ~store() = default;

  /// Follows links. Empty if there is nothing at `path`.
  [[nodiscard]] virtual std::optional<file_status> status(std::string const& path) const = 0;
  /// The names in a folder, in natural order. Throws if it cannot be listed.
  [[nodiscard]] virtual std::vector<std::string> list(std::string const& folder) const = 0;
  /// Throws unless `path` is a regular file that may be read. The file may outlive the store.
  [[nodiscard]] virtual std::shared_ptr<input_file const> open(std::string const& path) const = 0;

  /// Why there may be a file at `path` though it has no status: a link is broken, or access is refused.
  [[nodiscard]] virtual std::optional<std::string> obstacle(std::string const& /*path*/) const { return {}; }
  /// At most `start_bytes`, for telling what kind of file it is.
  [[nodiscard]] virtual std::string start_of(std::string const& path) const {
    auto const file = open(path);
    std::string start(std::min(file->size(), start_bytes), '\0');
    file->read(0, writable_bytes_in(start));
    return start;
  }
  static constexpr std::uint64_t start_bytes = 512;

  /// Changes whenever the content of the file with this status does. Empty if that would take reading all of it, and
  /// `may_read` is false.
  [[nodiscard]] virtual std::string proof(std::string const& /*path*/, file_status const& status,
                                          bool /*may_read*/) const {
    return status.version;
  }

  /// The commit that each hub revision stands for, of those used so far.
  [[nodiscard]] virtual pinned_revisions revisions() const { return {}; }
  /// Makes these revisions stand for those commits from now on.
  virtual void pin(pinned_revisions const& /*commits*/) const {}

  /// The path by which an input that a user named is known from now on. It holds no secret.
  [[nodiscard]] virtual std::string admit(std::string const& given) const { return given; }
  /// Over a network, so far.
  [[nodiscard]] virtual std::uint64_t bytes_fetched() const { return 0; }

  [[nodiscard]] bool is_folder(std::string const& path) const { return status(path).value_or(file_status{}).is_folder; }
};

}  // namespace gpudiff
