#include "kernels/common/sigmoid_sum.hpp"

#include <cmath>
#include <vector>

namespace gpudiff::kernels {

i32 const* sigmoid_table() {
  static std::vector<i32> const table = [] {
    std::vector<i32> terms(table_bins);
    for (u32 pattern = 0; pattern < table_bins; ++pattern) {
      double const x = f16_format::decode(pattern);
      if (is_nan(x)) continue;
      // Through F64, so that the table does not depend on the C library's expf.
      auto const exponential = static_cast<float>(std::exp(-x));
      float const term = 1.0F / (1.0F + exponential) - 0.5F;
      terms[pattern] = static_cast<i32>(term / sigmoid_unit);
    }
    return terms;
  }();
  return table.data();
}

}  // namespace gpudiff::kernels
