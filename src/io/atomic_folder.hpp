#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/output_file.hpp"
#include "io/temporary.hpp"

namespace gpudiff {

/// A folder that is made under a temporary name beside its target, and takes the target's place whole or not at all.
class atomic_folder {
 public:
  /// Creates missing folders above it. A link to a folder is followed.
  explicit atomic_folder(std::string path);
  atomic_folder(atomic_folder const&) = delete;
  atomic_folder& operator=(atomic_folder const&) = delete;
  ~atomic_folder();

  /// Creates a file of at least `size` bytes. It holds a descriptor only from its first write until `bulk` bytes have
  /// been written, so a folder may have any number. Writes beyond those must not overlap in time with them.
  output_file& add(std::string const& name, std::uint64_t size, std::uint64_t bulk, file_readers const& readers = {});

  /// Syncs and closes the file that was added as this number.
  void seal(std::size_t file);

  /// Throws if the target has a file that is not as gpudiff wrote it.
  void commit(std::atomic<bool> const& stop);

 private:
  class member_file;

  void take_place_of_target();

  std::string path_;
  std::string target_;
  temporary_file lock_;
  std::string folder_;
  std::vector<std::unique_ptr<member_file>> files_;
};

/// Throws if no folder can take this place, whatever it holds.
void require_place_for_folder(std::string const& path);

/// Why replacing the folder at `path` would lose something, if it would.
std::optional<std::string> loss_in_replacing(std::string const& path);

}  // namespace gpudiff
