#include "core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gpudiff {

void run_on_threads(unsigned threads, std::function<void(unsigned)> const& work) {
  std::mutex mutex;
  std::exception_ptr first_failure;
  auto const guarded = [&](unsigned index) {
    try {
      work(index);
    } catch (...) {
      std::lock_guard const lock{mutex};
      if (!first_failure) first_failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> others;
    for (unsigned index = 1; index < threads; ++index) {
      try {
        others.emplace_back(guarded, index);
      } catch (std::system_error const&) {
        break;
      }
    }
    guarded(0);
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

void parallel_for(std::size_t count, unsigned threads, std::function<void(std::size_t)> const& work) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t failed_index = count;
  std::exception_ptr failure;
  run_on_threads(static_cast<unsigned>(std::min<std::size_t>(threads, count)), [&](unsigned /*thread*/) {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        next = count;
        std::lock_guard const lock{mutex};
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gpudiff
