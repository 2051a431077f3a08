#include "tests/emulation/fiber.hpp"

#include "tests/emulation/sanitizers.hpp"

extern "C" void emulation_switch_stack(void** suspended, void* resumed);

// Saves the registers that a callee must preserve on the old stack, and restores them from the new one.
asm(R"(
  .pushsection .text
  .type emulation_switch_stack, @function
emulation_switch_stack:
  .irp register, rbx, rbp, r12, r13, r14, r15
  pushq %\register
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  popq %\register
  .endr
  ret
  .popsection
)");

namespace emulation {

fiber::fiber() : is_thread_{true} {
  if (__tsan_get_current_fiber != nullptr) tsan_state_ = __tsan_get_current_fiber();
}

fiber::fiber(void (*entry)(), std::byte* stack, std::size_t stack_bytes)
    : stack_{stack}, stack_bytes_{stack_bytes}, is_thread_{false} {
  constexpr int saved_registers = 6;
  // The first switch "returns" into `entry`, with the stack aligned as after a call.
  void** const return_address = reinterpret_cast<void**>(stack + stack_bytes) - 2;
  *return_address = reinterpret_cast<void*>(entry);
  stack_pointer_ = return_address - saved_registers;
  if (__tsan_create_fiber != nullptr) tsan_state_ = __tsan_create_fiber(0);
}

fiber::~fiber() {
  if (is_thread_) return;
  if (__tsan_destroy_fiber != nullptr) __tsan_destroy_fiber(tsan_state_);
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack_, stack_bytes_);
}

void fiber::switch_to(fiber& next) {
  constexpr unsigned without_synchronisation = 1;
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.stack_bytes_);
  if (__tsan_switch_to_fiber != nullptr) __tsan_switch_to_fiber(next.tsan_state_, without_synchronisation);
  emulation_switch_stack(&stack_pointer_, next.stack_pointer_);
  if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void fiber::arrive_first(fiber& from) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(nullptr, &from.stack_, &from.stack_bytes_);
}

}  // namespace emulation
