#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/output_file.hpp"

namespace gpudiff {

/// The one way that files are written: under a temporary name beside the target, which `commit` syncs and renames.
/// Without a commit the temporary file is removed, and what was at the target stays whole.
class atomic_file final : public output_file {
 public:
  /// Creates missing folders. Refuses a target that exists and is not a regular file.
  explicit atomic_file(std::string path);
  atomic_file(atomic_file const&) = delete;
  atomic_file& operator=(atomic_file const&) = delete;
  ~atomic_file() override;

  /// Writes after the previous `append`.
  void append(std::string_view text);

  void commit();
  /// Commits only if nothing is at the target, and says whether it did. Of several processes that try, one wins.
  bool commit_if_absent();

 private:
  void seal();

  std::string temporary_;
  std::uint64_t appended_ = 0;
};

void write_file_atomically(std::string const& path, std::string_view content);
bool publish_file_once(std::string const& path, std::string_view content);

}  // namespace gpudiff
