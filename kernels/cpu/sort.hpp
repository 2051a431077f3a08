#pragma once

#include <vector>

#include "kernels/common/elements.hpp"

namespace gpudiff::kernels {

/// The CPU's sort kernel, with the counters that it keeps between tiles. For one thread.
class pattern_sorter {
 public:
  /// Writes up to `sort_limit` bit patterns to `out`, ascending as unsigned numbers.
  void sort(elements a, u32 count, u8* out);

 private:
  void sort_by_counting(u8 const* data, u32 count, u8* out);

  std::vector<u16> counts_;  ///< all zero between tiles
};

}  // namespace gpudiff::kernels
