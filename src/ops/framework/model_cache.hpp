#pragma once

#include <future>
#include <list>
#include <mutex>

#include "io/observed_store.hpp"
#include "models/model.hpp"

namespace gpudiff {

/// Keeps indexes, so that jobs with an input in common parse it once and see the same tensors. Thread-safe.
class model_cache {
 public:
  enum class keeping {
    bases,  ///< the last few first inputs: jobs with one base run next to each other, and an index can be large
    all,
  };
  explicit model_cache(keeping kept = keeping::bases) : kept_{kept} {}

  /// Opens it anew if its files have changed, or others have appeared that it looked for.
  model open(std::string const& path, open_options const& options, bool is_base = true);

 private:
  struct parsed_model {
    model opened;
    std::vector<observation> observations;
  };

  static parsed_model parse(std::string const& path, open_options options);

  keeping kept_;
  std::mutex mutex_;
  std::list<std::pair<std::string, std::shared_future<parsed_model>>> recent_;
};

}  // namespace gpudiff
