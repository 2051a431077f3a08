#include "ops/framework/model_cache.hpp"

#include <algorithm>

namespace gpudiff {

model_cache::parsed_model model_cache::parse(std::string const& path, open_options options) {
  auto const observer = std::make_shared<observed_store const>(options.files, false);
  options.files = observer;
  return {open_model(path, options), observer->observations()};
}

model model_cache::open(std::string const& path, open_options const& options, bool is_base) {
  if (kept_ == keeping::bases && !is_base) return parse(path, options).opened;
  std::string const key = options.root + '\0' + std::string{name_of(options.parts)} + '\0' + path;

  std::unique_lock lock{mutex_};
  auto const found = std::ranges::find_if(recent_, [&](auto const& entry) { return entry.first == key; });
  bool const is_new = found == recent_.end();
  if (is_new) {
    recent_.emplace_front(key, std::async(std::launch::deferred, parse, path, options).share());
  } else {
    recent_.splice(recent_.begin(), recent_, found);
  }
  std::shared_future<parsed_model> const pending = recent_.front().second;
  if (kept_ == keeping::bases && recent_.size() > 2) recent_.pop_back();
  lock.unlock();

  // Neither what is stale nor a failure, which may pass, is remembered.
  auto const forget = [&] {
    std::lock_guard const again{mutex_};
    recent_.remove_if([&](auto const& entry) { return entry.first == key; });
  };
  // Asking through this job's store also makes its result depend on the answers.
  auto const still_holds = [&](observation const& seen) { return observe_again(options.files, seen, false) == seen; };
  try {
    parsed_model const& parsed = pending.get();
    if (is_new || std::ranges::all_of(parsed.observations, still_holds)) return parsed.opened;
  } catch (error const&) {
    // Parsing it again gives this job its own error.
  } catch (remote_error const&) {
    forget();
    throw;
  }
  forget();
  return parse(path, options).opened;
}

}  // namespace gpudiff
