#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <thread>

namespace emulation {

/// A stream's work in order. One host thread at a time may use it.
class queue {
 public:
  struct step {
    std::function<void()> work;
    unsigned delay_us = 0;
    std::atomic<step*> next = nullptr;
    std::atomic<bool> done = false;
  };

  queue();
  queue(queue const&) = delete;
  queue& operator=(queue const&) = delete;
  ~queue();

  void push(std::function<void()> work);
  [[nodiscard]] step* last() { return &steps_.back(); }
  /// Under the late schedule this is when the work runs.
  void wait_for(step* awaited);

 private:
  bool run_next();

  std::deque<step> steps_;
  step* finished_;
  std::minstd_rand delays_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace emulation
