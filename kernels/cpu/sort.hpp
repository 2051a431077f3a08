#pragma once

#include "kernels/common/elements.hpp"

namespace gpudiff::kernels {

/// Writes up to `sort_limit` bit patterns to `out`, ascending as unsigned numbers.
void sort_patterns(elements a, u32 count, u8* out);

}  // namespace gpudiff::kernels
