#pragma once

#include <cstddef>
#include <functional>

// A caller's tensors on a GPU. Their addresses are those of pages that the host cannot read.
namespace emulation {

void* allocate_for_caller(std::size_t bytes, int device);
void free_for_caller(void* address);

/// A copy to or from such memory, to be queued at once. Empty if neither address is of it.
std::function<void()> copy_for_caller(void* to, void const* from, std::size_t bytes, int device);

}  // namespace emulation
