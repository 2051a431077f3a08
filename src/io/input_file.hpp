#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "io/descriptor.hpp"
#include "io/paths.hpp"

namespace gpudiff {

class input_file;

/// Keeps the most recently used files open, so that any number of shards fits a small `ulimit -n`. Thread-safe.
class descriptor_cache {
 public:
  static constexpr std::size_t capacity = 64;

 private:
  friend class input_file;
  std::shared_ptr<descriptor const> find(input_file const* file);
  void keep(input_file const* file, std::shared_ptr<descriptor const> opened);
  void forget(input_file const* file);

  std::mutex mutex_;
  std::vector<std::pair<input_file const*, std::shared_ptr<descriptor const>>> open_;  // Most recent last.
};

/// A regular file as it was when first opened. Its errors leave the path to the caller. Thread-safe.
///
/// It is read with pread, not mmap: memory stays flat, network file systems are faster that way, and a file that
/// shrinks is an error instead of SIGBUS.
class input_file {
 public:
  input_file(std::string path, std::shared_ptr<descriptor_cache> cache);
  input_file(input_file const&) = delete;
  input_file& operator=(input_file const&) = delete;
  ~input_file();

  [[nodiscard]] std::string const& path() const { return path_; }
  [[nodiscard]] file_status const& status() const { return status_; }
  [[nodiscard]] std::uint64_t size() const { return status_.size; }

  void read(std::uint64_t offset, std::span<iovec> parts) const;
  void read(std::uint64_t offset, byte_span out) const;

  /// Whether a byte is known to be in the page cache. It never waits for the disk.
  [[nodiscard]] bool is_cached(std::uint64_t offset) const;
  /// Brings a range into the page cache, and waits for it. A failure is left for `read` to report.
  void fetch(std::uint64_t offset, std::uint64_t bytes) const;

  /// Throws if the file was written to or replaced since it was opened: what was read may mix two versions.
  void require_unchanged() const;

 private:
  [[nodiscard]] std::shared_ptr<descriptor const> handle() const;
  /// Null where `handle` throws.
  [[nodiscard]] std::shared_ptr<descriptor const> handle_if_intact() const;

  std::string path_;
  std::shared_ptr<descriptor_cache> cache_;
  file_status status_;
};

}  // namespace gpudiff
