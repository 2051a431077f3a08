#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "io/descriptor.hpp"

namespace gpudiff {

/// The one way that files are written: under a temporary name beside the target, which `commit` syncs and renames.
/// Without a commit the temporary file is removed, and what was at the target stays whole.
class atomic_file {
 public:
  /// Creates missing folders. Refuses a target that exists and is not a regular file.
  explicit atomic_file(std::string path);
  atomic_file(atomic_file const&) = delete;
  atomic_file& operator=(atomic_file const&) = delete;
  ~atomic_file();

  /// Claims the space up front where the file system can, so that a full disk shows before the work is done.
  void reserve(std::uint64_t bytes);

  /// Thread-safe.
  void write(std::uint64_t offset, std::span<iovec> parts);
  void write(std::uint64_t offset, byte_view bytes);

  /// Writes after the previous `append`.
  void append(std::string_view text);

  void commit();
  /// Commits only if nothing is at the target, and says whether it did. Of several processes that try, one wins.
  bool commit_if_absent();

 private:
  void seal();

  std::string path_;
  std::string temporary_;
  descriptor file_;
  std::uint64_t appended_ = 0;
  std::atomic<std::uint64_t> written_ = 0;
};

void write_file_atomically(std::string const& path, std::string_view content);
bool publish_file_once(std::string const& path, std::string_view content);

/// Removes the temporary files that killed processes left for these targets.
void remove_temporary_files(std::span<std::string const> targets);

}  // namespace gpudiff
