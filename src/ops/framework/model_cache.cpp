#include "ops/framework/model_cache.hpp"

#include <algorithm>

#include "formats/folders/folder.hpp"
#include "formats/folders/settings.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// What `path` stands for now. A settings file that appears or changes gives the same weights another meaning.
std::string key_of(std::string const& path, open_options const& options) {
  std::string key = options.root;
  for (checkpoint_part const& part : plan_checkpoint(*options.files, path).parts) {
    key.append(1, '\0').append(part.prefix).append(part.path).append(1, '\0').append(part.folder);
    std::optional<std::string> const folder = part.settings_folder();
    if (!folder) continue;
    for (char const* name : settings_names) {
      if (std::optional<file_status> const status = options.files->status(join_path(*folder, name)))
        key += formatted("\n{} {} {}", name, status->inode, status->stamp());
    }
  }
  return key;
}

}  // namespace

opened_model model_cache::open(std::string const& path, open_options const& options, bool is_base) {
  auto const parse = [path, options] {
    auto const stored = std::make_shared<checkpoint const>(open_checkpoint(path, options));
    return opened_model{stored, with_context(path, [&] { return decode_weights(stored); })};
  };
  if (kept_ == keeping::bases && !is_base) return parse();
  std::string const key = key_of(path, options);

  std::unique_lock lock{mutex_};
  auto const found =
      std::find_if(recent_.begin(), recent_.end(), [&](auto const& entry) { return entry.first == key; });
  if (found == recent_.end()) {
    recent_.emplace_front(key, std::async(std::launch::deferred, parse).share());
  } else {
    recent_.splice(recent_.begin(), recent_, found);
  }
  std::shared_future<opened_model> const pending = recent_.front().second;
  if (kept_ == keeping::bases && recent_.size() > 2) recent_.pop_back();
  lock.unlock();

  // Neither what is stale nor a failure, which may pass, is remembered.
  auto const forget = [&] {
    std::lock_guard const again{mutex_};
    recent_.remove_if([&](auto const& entry) { return entry.first == key; });
  };
  try {
    opened_model const& opened = pending.get();
    for (auto const& file : opened.stored->files) {
      if (file->is_distant() && options.files->status(file->path()) != file->status()) fail(errc::io, "it has changed");
      file->require_unchanged();
    }
    return opened;
  } catch (error const&) {
    forget();
    return parse();
  } catch (remote_error const&) {
    forget();
    throw;
  }
}

}  // namespace gpudiff
