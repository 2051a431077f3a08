#include "tests/emulation/grid.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "tests/emulation/device_code.hpp"
#include "tests/emulation/fiber.hpp"
#include "tests/emulation/sanitizers.hpp"
#include "tests/emulation/settings.hpp"

namespace emulation {
namespace {

constexpr unsigned warp_size = 32;
constexpr std::size_t stack_bytes = 64 << 10;

enum class waiting_for { nothing, barrier, shuffle, next_block };

struct cuda_thread {
  cuda_thread(void (*entry)(), std::byte* stack) : context{entry, stack, stack_bytes} {}

  fiber context;
  thread_position place{};
  waiting_for state = waiting_for::nothing;
  int barrier_line = 0;
  unsigned offered = 0;
  unsigned source_lane = 0;
  unsigned received = 0;
};

/// Runs blocks one after another on the calling OS thread. Each CUDA thread runs until it must wait, which is as far
/// from lockstep as a GPU may be.
class multiprocessor {
 public:
  multiprocessor(unsigned threads, std::size_t shared_bytes, std::function<void()> const& body)
      : body_{body},
        stacks_{static_cast<std::byte*>(
            mmap(nullptr, threads * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))},
        shared_memory_(shared_bytes),
        order_(threads),
        random_{current_settings().seed + 1} {
    for (unsigned i = 0; i < threads; ++i)
      threads_.emplace_back(thread_main, stacks_ + i * stack_bytes).place.thread = {i, 0, 0};
    std::iota(order_.begin(), order_.end(), 0);
    active = this;
  }
  multiprocessor(multiprocessor const&) = delete;
  multiprocessor& operator=(multiprocessor const&) = delete;
  ~multiprocessor() {
    active = nullptr;
    threads_.clear();
    munmap(stacks_, order_.size() * stack_bytes);
  }

  static multiprocessor& current() {
    if (active == nullptr) report_bug("host code used device memory or a device function");
    return *active;
  }

  void run_block(unsigned block) {
    std::fill(shared_memory_.begin(), shared_memory_.end(), std::byte{poison_byte});
    for (cuda_thread& thread : threads_) thread.place.block = {block, 0, 0};
    publish(&block_start_);
    do {
      for (cuda_thread& thread : threads_) thread.state = waiting_for::nothing;
      std::shuffle(order_.begin(), order_.end(), random_);
      while (run_ready_threads()) complete_shuffles();
      require_agreement();
      ++barriers_passed_;
    } while (threads_[0].state == waiting_for::barrier);
    observe(&block_end_);
  }

  void barrier(int line) {
    char* const key = &barrier_keys_[barriers_passed_ % 2];
    running_->barrier_line = line;
    publish(key);
    wait(waiting_for::barrier);
    observe(key);
  }

  unsigned shuffle(unsigned word, unsigned source_lane) {
    running_->offered = word;
    running_->source_lane = source_lane;
    wait(waiting_for::shuffle);
    return running_->received;
  }

  [[nodiscard]] thread_position const& place() const { return running_->place; }
  void* shared_memory() { return shared_memory_.data(); }

 private:
  static void thread_main() {
    multiprocessor& self = current();
    fiber::arrive_first(self.scheduler_);
    for (;;) {
      observe(&self.block_start_);
      self.body_();
      publish(&self.block_end_);
      self.running_->barrier_line = 0;
      self.wait(waiting_for::next_block);
    }
  }

  void wait(waiting_for event) {
    running_->state = event;
    running_->context.switch_to(scheduler_);
  }

  bool run_ready_threads() {
    bool any = false;
    for (unsigned const i : order_) {
      if (threads_[i].state != waiting_for::nothing) continue;
      running_ = &threads_[i];
      scheduler_.switch_to(running_->context);
      any = true;
    }
    return any;
  }

  void complete_shuffles() {
    for (auto warp = threads_.begin(); warp != threads_.end(); warp += warp_size) {
      if (!std::all_of(warp, warp + warp_size, [](cuda_thread const& t) { return t.state == waiting_for::shuffle; }))
        continue;
      std::for_each(warp, warp + warp_size, [&](cuda_thread& thread) {
        thread.received = warp[thread.source_lane].offered;
        thread.state = waiting_for::nothing;
      });
    }
  }

  void require_agreement() const {
    for (cuda_thread const& thread : threads_) {
      if (thread.state == waiting_for::shuffle || thread.state != threads_[0].state ||
          thread.barrier_line != threads_[0].barrier_line) {
        report_bug("the threads of a block diverged at a barrier or shuffle");
      }
    }
  }

  static thread_local multiprocessor* active;

  std::function<void()> const& body_;
  std::byte* stacks_;
  std::vector<std::byte> shared_memory_;
  std::vector<unsigned> order_;
  std::minstd_rand random_;
  fiber scheduler_;
  std::deque<cuda_thread> threads_;
  cuda_thread* running_ = nullptr;
  unsigned barriers_passed_ = 0;
  // Only their addresses matter. Barriers alternate, since a thread may reach the next before another left the last.
  alignas(8) std::array<char, 2> barrier_keys_{};
  alignas(8) char block_start_ = 0;
  alignas(8) char block_end_ = 0;
};

thread_local multiprocessor* multiprocessor::active = nullptr;

}  // namespace

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes, std::function<void()> const& body) {
  if (threads % warp_size != 0) report_bug("only blocks of whole warps are emulated");
  auto const run_every_other = [&](unsigned first) {
    multiprocessor processor{threads, shared_bytes, body};
    for (unsigned block = first; block < blocks; block += 2) processor.run_block(block);
  };
  // Two multiprocessors with nothing between them, so that a race between blocks is a race here too.
  std::jthread const second = blocks > 1 ? std::jthread{run_every_other, 1} : std::jthread{};
  run_every_other(0);
}

thread_position const& position() { return multiprocessor::current().place(); }
void block_barrier(int line) { multiprocessor::current().barrier(line); }
void* dynamic_shared_memory() { return multiprocessor::current().shared_memory(); }
void require_device_code() { multiprocessor::current(); }

unsigned shuffle_down(unsigned word, int distance, int control, unsigned members) {
  if (members != ~0U || control != warp_size - 1) report_bug("only shuffles of whole warps are emulated");
  unsigned const lane = position().thread.x % warp_size;
  unsigned const source = lane + static_cast<unsigned>(distance);
  return multiprocessor::current().shuffle(word, source < warp_size ? source : lane);
}

}  // namespace emulation
