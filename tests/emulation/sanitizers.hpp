#pragma once

#include <cstddef>

// The emulation itself is built without sanitizers, so that its own bookkeeping orders nothing in TSan's eyes.
// It tells them what CUDA guarantees through these hooks, which are null in a plain build.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __tsan_acquire(void* key);
[[gnu::weak]] void __tsan_release(void* key);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, void const* bottom, std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, void const** bottom, std::size_t* size);
[[gnu::weak]] void __asan_unpoison_memory_region(void const volatile* start, std::size_t size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace emulation {

/// What came before a `publish` happens before what follows an `observe` of the same key.
inline void publish(void* key) {
  if (__tsan_release != nullptr) __tsan_release(key);
}

inline void observe(void* key) {
  if (__tsan_acquire != nullptr) __tsan_acquire(key);
}

}  // namespace emulation
