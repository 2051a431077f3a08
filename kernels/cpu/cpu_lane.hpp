#pragma once

#include "kernels/backend.hpp"
#include "kernels/cpu/vector_kernels.hpp"

namespace gpudiff::kernels {

/// Runs each batch at once, on the thread that submits it.
std::unique_ptr<lane> open_cpu_lane(vector_kernels const& vectors);

}  // namespace gpudiff::kernels
