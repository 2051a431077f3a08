#pragma once

#include <cstddef>
#include <functional>

namespace gpudiff {

/// Runs `work(0)` to `work(threads - 1)` at once, the first on this thread, and then rethrows the first exception.
/// If the system gives fewer threads, fewer run: `work` must take its share from a common queue.
void run_on_threads(unsigned threads, std::function<void(unsigned)> const& work);

/// Calls `work` for each index below `count`. Of several failures, the one with the lowest index is thrown.
void parallel_for(std::size_t count, unsigned threads, std::function<void(std::size_t)> const& work);

}  // namespace gpudiff
