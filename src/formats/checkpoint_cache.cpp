#include "formats/checkpoint_cache.hpp"

#include <algorithm>

#include "formats/folder.hpp"

namespace gpudiff {

std::shared_ptr<checkpoint const> checkpoint_cache::open(std::string const& path, open_options const& options) {
  constexpr std::size_t capacity = 2;  // Jobs with one base run next to each other, and an index can be large.
  std::string key = options.root;
  for (checkpoint_part const& part : parts_of_checkpoint(*options.files, path))
    key.append(1, '\0').append(part.prefix).append(part.path);
  auto const parse = [path, options] { return std::make_shared<checkpoint const>(open_checkpoint(path, options)); };

  std::unique_lock lock{mutex_};
  auto const found =
      std::find_if(recent_.begin(), recent_.end(), [&](auto const& entry) { return entry.first == key; });
  if (found == recent_.end()) {
    recent_.emplace_front(key, std::async(std::launch::deferred, parse).share());
  } else {
    recent_.splice(recent_.begin(), recent_, found);
  }
  pending_index const pending = recent_.front().second;
  if (recent_.size() > capacity) recent_.pop_back();
  lock.unlock();

  try {
    std::shared_ptr<checkpoint const> index = pending.get();
    for (auto const& file : index->files) file->require_unchanged();
    return index;
  } catch (error const&) {
    // Stale, or a failure that may have passed: neither is remembered.
    lock.lock();
    recent_.remove_if([&](auto const& entry) { return entry.first == key; });
    lock.unlock();
    return parse();
  }
}

}  // namespace gpudiff
