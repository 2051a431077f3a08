#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/store.hpp"

struct stat;

// Path names, and the local file system where outputs, manifests and state are. Inputs are read through a `store`.
namespace gpudiff {

file_status status_from(struct ::stat const& info);

/// Follows links. Empty if there is nothing at `path`.
std::optional<file_status> status_of(std::string const& path);
/// Of a link itself.
std::optional<file_status> own_status_of(std::string const& path);
/// In nanoseconds, where the file system records it.
std::optional<std::int64_t> birth_time_of(std::string const& path);
bool is_folder(std::string const& path);
bool is_regular_file(std::string const& path);

/// The names in a folder, in natural order.
std::vector<std::string> list_folder(std::string const& folder);
/// All below a folder but folders, relative to it and in natural order. Links are not followed. None if it is absent.
std::vector<std::string> files_below(std::string const& folder);
void create_folders(std::string const& folder);

/// An output's trailing slash asks for a folder.
inline bool names_folder(std::string_view path) { return path.ends_with('/'); }
/// Of two canonical paths. A folder holds itself.
bool holds(std::string_view folder, std::string_view path);

/// Starts with a word and `://`.
bool has_scheme(std::string_view path);
/// Starts with https:// or http://.
bool is_web_address(std::string_view path);
/// That, s3:// or hf://.
bool is_remote(std::string_view path);
/// An address without its user, password and query. Any other text stays as it is.
std::string without_secrets(std::string_view text);

/// `path` itself if `folder` is empty, or if it is absolute and `folder` is local.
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
/// A remote path only loses its dots and last slashes.
std::string canonical_path(std::string const& path);

/// Reads a small file, or a pipe, to its end. More than `limit` bytes is an error.
std::string read_whole_file(std::string const& path, std::size_t limit);

}  // namespace gpudiff
