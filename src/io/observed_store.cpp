#include "io/observed_store.hpp"

#include "core/hash.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/file_changes.hpp"

namespace gpudiff {

template <typename Ask>
auto observed_store::noting_failure(question asked, std::string const& path, Ask const& ask) const {
  try {
    return ask();
  } catch (error const&) {
    note({asked, path, "failed", "none"});
    throw;
  }
}

void observed_store::note(observation const& seen) const {
  std::lock_guard const lock{mutex_};
  seen_.try_emplace({seen.asked, seen.path}, seen);
}

std::optional<file_status> observed_store::status(std::string const& path) const {
  std::optional<file_status> found = inner_->status(path);
  // Not its size or time: a log beside the weights may grow. A file that matters is opened.
  note({question::presence, path, !found ? "absent" : found->is_folder ? "folder" : "file"});
  return found;
}

std::vector<std::string> observed_store::list(std::string const& folder) const {
  std::vector<std::string> names = noting_failure(question::names, folder, [&] { return inner_->list(folder); });
  std::vector<std::string> lasting = names;
  // Hidden files are mostly temporary ones. Readers pass them over, but for a distributed checkpoint's metadata.
  std::erase_if(lasting, [](std::string const& name) { return name.starts_with('.') && !name.ends_with(".metadata"); });
  note({question::names, folder, join(lasting, "/")});
  return names;
}

std::shared_ptr<input_file const> observed_store::open(std::string const& path) const {
  auto file = noting_failure(question::content, path, [&] { return inner_->open(path); });
  wait_until_changes_show(file->status());
  static_cast<void>(proof(path, file->status(), may_read_));
  return file;
}

std::optional<std::string> observed_store::obstacle(std::string const& path) const {
  std::optional<std::string> found = inner_->obstacle(path);
  note({question::obstacle, path, found.value_or("")});
  return found;
}

std::string observed_store::start_of(std::string const& path) const {
  std::string start = noting_failure(question::start, path, [&] { return inner_->start_of(path); });
  note({question::start, path, hex_hash(start)});
  return start;
}

std::string observed_store::proof(std::string const& path, file_status const& status, bool may_read) const {
  std::string found = inner_->proof(path, status, may_read);
  note({question::content, path, status.stamp(), found});
  return found;
}

std::vector<observation> observed_store::observations() const {
  std::lock_guard const lock{mutex_};
  return vector_from(seen_, [&](auto const& entry) { return entry.second; });
}

observation observe_again(std::shared_ptr<store const> files, observation const& earlier, bool may_read) {
  observed_store const observer{std::move(files), may_read};
  try {
    switch (earlier.asked) {
      case question::presence: static_cast<void>(observer.status(earlier.path)); break;
      case question::obstacle: static_cast<void>(observer.obstacle(earlier.path)); break;
      case question::names: static_cast<void>(observer.list(earlier.path)); break;
      case question::start: static_cast<void>(observer.start_of(earlier.path)); break;
      case question::content: static_cast<void>(observer.open(earlier.path)); break;
    }
  } catch (error const& cause) {
    if (observer.observations().empty() || cause.code() == errc::interrupted) throw;
  }
  return observer.observations().at(0);
}

}  // namespace gpudiff
