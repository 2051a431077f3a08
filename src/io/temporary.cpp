#include "io/temporary.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <map>

#include "core/error.hpp"
#include "io/file_lock.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// The random digits and ".tmp".
constexpr std::size_t suffix_bytes = 20;

std::string temporary_prefix(std::string const& path) {
  constexpr std::size_t longest_stem = 220;  // Leaves room for the rest within NAME_MAX.
  return formatted(".{}.gpudiff-", file_name_of(path).substr(0, longest_stem));
}

std::string temporary_name(std::string const& path) {
  std::uint64_t unique = 0;
  if (::getentropy(&unique, sizeof unique) != 0)
    fail(errc::io, "{}: cannot name a temporary file: {}", path, system_message(errno));
  return join_path(parent_of(path), formatted("{}{:016x}.tmp", temporary_prefix(path), unique));
}

/// Of the file and of everything in the folder that goes with it, in seconds.
std::int64_t last_write_to(std::string const& temporary) {
  std::int64_t latest = status_of(temporary).value_or(file_status{}).modified_ns;
  for (std::string const& name : files_below(new_folder_of(temporary)))
    latest = std::max(latest, status_of(join_path(new_folder_of(temporary), name)).value_or(file_status{}).modified_ns);
  return latest / 1'000'000'000;
}

/// Where there are no locks, an hour of silence has to do.
void remove_if_abandoned(std::string const& path, std::string const& target) {
  descriptor const file{::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  lock_result const result = file.is_open() ? try_lock(file) : lock_result::unsupported;
  try {
    if (result == lock_result::taken ||
        (result == lock_result::unsupported && std::time(nullptr) - last_write_to(path) > 3600))
      remove_temporary(path, target);
  } catch (error const&) {
    // It is another user's, or its owner has just removed it.
  }
}

}  // namespace

temporary_file create_temporary(std::string const& target) {
  with_context(target, [&] { create_folders(parent_of(target)); });
  for (;;) {
    std::string name = temporary_name(target);
    descriptor file{::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    if (!file.is_open()) fail(errc::io, "{}: cannot create: {}", target, system_message(errno));
    // Until it is locked, another run may take it for a leftover.
    lock_result const result = try_lock(file);
    if (result == lock_result::unsupported || (result == lock_result::taken && status_of(name)))
      return {std::move(name), std::move(file)};
  }
}

void remove_temporary(std::string const& temporary, std::string const& target) {
  std::string const fresh = new_folder_of(temporary);
  std::string const old = old_folder_of(temporary);
  // Once the new folder has left, the old one was replaced, and may be half deleted.
  if (status_of(fresh) && status_of(old) && std::rename(old.c_str(), target.c_str()) != 0 && !status_of(target)) return;
  std::error_code ignored;
  std::filesystem::remove_all(old, ignored);
  std::filesystem::remove_all(fresh, ignored);
  ::unlink(temporary.c_str());
}

void remove_temporary_files(std::span<std::string const> targets) {
  std::map<std::string, std::map<std::string, std::string>> targets_by_folder_and_prefix;
  for (std::string const& target : targets) {
    std::string const place = names_folder(target) ? canonical_path(target) : absolute_path(target);
    targets_by_folder_and_prefix[parent_of(place)].emplace(temporary_prefix(place), place);
  }
  for (auto const& [folder, by_prefix] : targets_by_folder_and_prefix) {
    if (::access(folder.c_str(), R_OK) != 0 || !is_folder(folder)) continue;
    for (std::string const& name : list_folder(folder)) {
      auto const found =
          name.ends_with(".tmp") ? by_prefix.find(name.substr(0, name.size() - suffix_bytes)) : by_prefix.end();
      if (found != by_prefix.end()) remove_if_abandoned(join_path(folder, name), found->second);
    }
  }
}

void sync_folder(std::string const& folder) {
  descriptor const handle{::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (handle.is_open()) ::fsync(handle.get());
}

}  // namespace gpudiff
