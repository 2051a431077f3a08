#pragma once

#include <cstddef>
#include <functional>

namespace emulation {

/// Fresh memory holds this, so that reading it before writing gives a wrong result.
constexpr int poison_byte = 0xA5;

/// Runs a kernel to its end, with a fiber for each CUDA thread.
void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes, std::function<void()> const& body);

}  // namespace emulation
