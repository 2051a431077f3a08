#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct stat;

namespace gpudiff {

/// What tells one state of a file from another without reading it.
struct file_status {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  bool is_folder = false;
  bool is_regular = false;

  bool operator==(file_status const&) const = default;
  [[nodiscard]] bool is_same_file(file_status const& other) const {
    return device == other.device && inode == other.inode;
  }
};

file_status status_from(struct ::stat const& info);

/// Follows links. Empty if there is nothing at `path`.
std::optional<file_status> status_of(std::string const& path);
bool is_folder(std::string const& path);
bool is_regular_file(std::string const& path);

/// The names in a folder, in natural order.
std::vector<std::string> list_folder(std::string const& folder);
void create_folders(std::string const& folder);

/// `path` itself if it is absolute or `folder` is empty.
std::string join_path(std::string_view folder, std::string_view path);
/// Empty for a bare name.
std::string parent_of(std::string_view path);
/// The last part, ignoring trailing slashes.
std::string file_name_of(std::string_view path);
/// In lower case, with its dot; empty if there is none.
std::string extension_of(std::string_view path);
std::string relative_path(std::string const& path, std::string const& folder);
std::string absolute_path(std::string const& path);
/// Absolute, with links and dots resolved as far as the path exists: equal for two spellings of one place.
std::string canonical_path(std::string const& path);

/// Reads a small file, or a pipe, to its end. More than `limit` bytes is an error.
std::string read_whole_file(std::string const& path, std::size_t limit);

}  // namespace gpudiff
