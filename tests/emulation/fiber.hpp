#pragma once

#include <cstddef>

namespace emulation {

/// A stack with a saved position. Switching orders nothing as far as TSan knows. x86-64 only: swapcontext makes a
/// system call for each of the millions of switches.
class fiber {
 public:
  /// The calling thread's own stack.
  fiber();
  /// `entry` must call `arrive_first` and never return.
  fiber(void (*entry)(), std::byte* stack, std::size_t stack_bytes);
  fiber(fiber const&) = delete;
  fiber& operator=(fiber const&) = delete;
  ~fiber();

  /// Suspends this fiber, which is running, and continues `next`.
  void switch_to(fiber& next);
  static void arrive_first(fiber& from);

 private:
  void* stack_pointer_ = nullptr;
  void const* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
  void* tsan_state_ = nullptr;
  bool is_thread_;
};

}  // namespace emulation
