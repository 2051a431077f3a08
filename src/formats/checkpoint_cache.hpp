#pragma once

#include <future>
#include <list>
#include <memory>
#include <mutex>

#include "formats/open.hpp"

namespace gpudiff {

/// Keeps the last few indexes, so that jobs that share a base parse it once. Thread-safe.
class checkpoint_cache {
 public:
  /// Opens it anew if its files have changed.
  std::shared_ptr<checkpoint const> open(std::string const& path, open_options const& options);

 private:
  using pending_index = std::shared_future<std::shared_ptr<checkpoint const>>;

  std::mutex mutex_;
  std::list<std::pair<std::string, pending_index>> recent_;
};

}  // namespace gpudiff
