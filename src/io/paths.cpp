#include "io/paths.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/descriptor.hpp"

namespace gpudiff {
namespace {

namespace fs = std::filesystem;

std::string_view without_trailing_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::size_t end_of_scheme(std::string_view address) { return address.find("://") + 3; }

/// Two slashes in a row stay: a key may have them.
std::string without_dots(std::string_view address) {
  std::vector<std::string> kept;
  for (std::string& part : split(address.substr(end_of_scheme(address)), '/')) {
    if (part == ".." && kept.size() > 1) kept.pop_back();
    if (part != ".." && part != ".") kept.push_back(std::move(part));
  }
  while (!kept.empty() && kept.back().empty()) kept.pop_back();
  return std::string{address.substr(0, end_of_scheme(address))} + join(kept, "/");
}

}  // namespace

file_status status_from(struct ::stat const& info) {
  return {.device = info.st_dev,
          .inode = info.st_ino,
          .size = static_cast<std::uint64_t>(info.st_size),
          .modified_ns = info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec,
          .changed_ns = info.st_ctim.tv_sec * 1'000'000'000 + info.st_ctim.tv_nsec,
          .readers = {info.st_mode & 0777, info.st_gid},
          .is_folder = S_ISDIR(info.st_mode),
          .is_regular = S_ISREG(info.st_mode)};
}

std::optional<file_status> status_of(std::string const& path) {
  struct ::stat info {};
  if (::stat(path.c_str(), &info) != 0) return std::nullopt;
  return status_from(info);
}

std::optional<file_status> own_status_of(std::string const& path) {
  struct ::stat info {};
  if (::lstat(path.c_str(), &info) != 0) return std::nullopt;
  return status_from(info);
}

std::optional<std::int64_t> birth_time_of(std::string const& path) {
  struct ::statx info {};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &info) != 0 || (info.stx_mask & STATX_BTIME) == 0)
    return std::nullopt;
  return info.stx_btime.tv_sec * 1'000'000'000 + info.stx_btime.tv_nsec;
}

bool is_folder(std::string const& path) { return status_of(path).value_or(file_status{}).is_folder; }
bool is_regular_file(std::string const& path) { return status_of(path).value_or(file_status{}).is_regular; }

std::vector<std::string> list_folder(std::string const& folder) {
  std::vector<std::string> names;
  std::error_code problem;
  for (fs::directory_iterator entry{folder.empty() ? "." : folder, problem};
       !problem && entry != fs::directory_iterator{}; entry.increment(problem)) {
    names.push_back(entry->path().filename().string());
  }
  if (problem) fail(errc::io, "cannot list the folder {}: {}", folder, problem.message());
  sort_naturally(names);
  return names;
}

std::vector<std::string> files_below(std::string const& folder) {
  std::vector<std::string> names;
  if (!is_folder(folder)) return names;
  std::error_code problem;
  for (fs::recursive_directory_iterator entry{folder, problem}; !problem && entry != fs::recursive_directory_iterator{};
       entry.increment(problem)) {
    if (!fs::is_directory(entry->symlink_status(problem)))
      names.push_back(entry->path().lexically_relative(folder).string());
  }
  if (problem) fail(errc::io, "cannot list the folder {}: {}", folder, problem.message());
  sort_naturally(names);
  return names;
}

bool holds(std::string_view folder, std::string_view path) {
  return path == folder || path.starts_with(join_path(folder, ""));
}

void create_folders(std::string const& folder) {
  if (folder.empty() || is_folder(folder)) return;
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (!is_folder(folder)) fail(errc::io, "cannot create the folder {}: {}", folder, problem.message());
}

bool has_scheme(std::string_view path) {
  std::size_t const end = path.find("://");
  return end != std::string_view::npos && end != 0 && path.find('/') == end + 1;
}

bool is_web_address(std::string_view path) { return path.starts_with("https://") || path.starts_with("http://"); }

bool is_remote(std::string_view path) {
  return path.starts_with("s3://") || path.starts_with("hf://") || is_web_address(path);
}

std::string without_secrets(std::string_view text) {
  if (text.find("://") == std::string_view::npos) return std::string{text};
  std::string address{text.substr(0, text.find('?', end_of_scheme(text)))};
  std::size_t const host = end_of_scheme(address);
  if (std::size_t const at = address.rfind('@', address.find('/', host)); at != std::string::npos && at >= host)
    address.erase(host, at + 1 - host);
  return address;
}

std::string join_path(std::string_view folder, std::string_view path) {
  if (folder.empty() || (path.starts_with('/') && !is_remote(folder))) return std::string{path};
  return std::string{folder}.append(folder.ends_with('/') ? "" : "/").append(path);
}

std::string parent_of(std::string_view path) {
  path = without_trailing_slashes(path);
  std::size_t const slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  if (is_remote(path) && slash < end_of_scheme(path)) return std::string{path.substr(0, slash + 1)};
  return std::string{path.substr(0, slash == 0 ? 1 : slash)};
}

std::string file_name_of(std::string_view path) {
  path = without_trailing_slashes(path);
  return std::string{path.substr(path.rfind('/') + 1)};
}

std::string extension_of(std::string_view path) {
  std::string const name = file_name_of(path);
  std::size_t const dot = name.rfind('.');
  return dot == std::string::npos ? std::string{} : lower_case(name.substr(dot));
}

std::string relative_path(std::string const& path, std::string const& folder) {
  return fs::path{canonical_path(path)}.lexically_relative(canonical_path(folder)).string();
}

std::string absolute_path(std::string const& path) {
  if (is_remote(path)) return path;
  std::error_code problem;
  fs::path const absolute = fs::absolute(path.empty() ? "." : path, problem);
  if (problem) fail(errc::io, "{}: cannot find the current folder: {}", path, problem.message());
  return absolute.string();
}

std::string canonical_path(std::string const& path) {
  if (is_remote(path)) return without_dots(path);
  std::error_code problem;
  fs::path const absolute = absolute_path(path);
  fs::path resolved = fs::weakly_canonical(absolute, problem);
  // A missing folder followed by ".." may hide links that only show once the dots are gone.
  if (!problem) resolved = fs::weakly_canonical(resolved, problem);
  return std::string{without_trailing_slashes((problem ? absolute.lexically_normal() : resolved).native())};
}

std::string read_whole_file(std::string const& path, std::size_t limit) {
  descriptor const file{path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file.is_open()) fail(errc::io, "cannot open: {}", system_message(errno));
  std::string content;
  std::array<char, 1 << 14> piece{};
  for (;;) {
    ssize_t const got = ::read(file.get(), piece.data(), piece.size());
    if (got == 0) return content;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail(errc::io, "cannot read: {}", system_message(errno));
    content.append(piece.data(), static_cast<std::size_t>(got));
    if (content.size() > limit) fail(errc::unsupported, "larger than the limit of {}", human_bytes(limit));
  }
}

}  // namespace gpudiff
