#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/stopwatch.hpp"

namespace gpudiff::remote {

/// What a server said within the last minute. Finding a model asks the same many times, but a job that starts an hour
/// into a run must see what is there then. Thread-safe.
template <typename Answer>
class recent {
 public:
  /// Null if there is none.
  std::shared_ptr<Answer const> find(std::string const& question) const {
    std::lock_guard const lock{mutex_};
    auto const found = answers_.find(question);
    return found != answers_.end() && found->second.age.seconds() < lifetime_seconds ? found->second.answer : nullptr;
  }

  template <typename Ask>
  std::shared_ptr<Answer const> get(std::string const& question, Ask const& ask) {
    if (auto known = find(question)) return known;
    auto answer = std::make_shared<Answer const>(ask());
    std::lock_guard const lock{mutex_};
    answers_[question] = {answer, {}};
    return answer;
  }

 private:
  static constexpr double lifetime_seconds = 60;
  struct entry {
    std::shared_ptr<Answer const> answer;
    stopwatch age;
  };

  mutable std::mutex mutex_;
  std::map<std::string, entry> answers_;
};

}  // namespace gpudiff::remote
