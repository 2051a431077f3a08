#include "tests/emulation/queue.hpp"

#include <unistd.h>

#include "tests/emulation/sanitizers.hpp"
#include "tests/emulation/settings.hpp"

// Threads poll instead of using locks, which would show TSan an order that CUDA does not promise.
namespace emulation {
namespace {

constexpr unsigned poll_us = 100;
constexpr unsigned longest_delay_us = 800;

}  // namespace

queue::queue() : finished_{&steps_.emplace_back()}, delays_{current_settings().seed + 1} {
  finished_->done = true;
  if (current_settings().seed == 0) return;
  thread_ = std::thread{[this] {
    while (!closing_) {
      if (!run_next()) usleep(poll_us);
    }
  }};
}

queue::~queue() {
  wait_for(last());
  closing_ = true;
  if (thread_.joinable()) thread_.join();
}

void queue::push(std::function<void()> work) {
  step* const previous = last();
  step& added = steps_.emplace_back();
  added.work = std::move(work);
  if (thread_.joinable()) added.delay_us = static_cast<unsigned>(delays_() % longest_delay_us);
  publish(&added.work);
  previous->next = &added;
}

bool queue::run_next() {
  step* const next = finished_->next;
  if (next == nullptr) return false;
  observe(&next->work);
  if (next->delay_us != 0) usleep(next->delay_us);
  next->work();
  publish(&next->done);
  finished_ = next;
  next->done = true;
  return true;
}

void queue::wait_for(step* awaited) {
  while (!awaited->done) {
    if (thread_.joinable()) {
      usleep(poll_us);
    } else {
      run_next();
    }
  }
  observe(&awaited->done);
}

}  // namespace emulation
