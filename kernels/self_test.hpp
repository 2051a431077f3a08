#pragma once

#include <array>
#include <string>
#include <vector>

#include "kernels/backend.hpp"

namespace gpudiff::kernels {

inline constexpr std::array<char const*, kernel_count> kernel_names{
    "moments", "pair_sums", "sigmoid_sum", "histogram", "sort",   "transform",
    "survey",  "combine",   "row_pieces",  "rows",      "sketch", "brackets"};

/// The matrix kernel.
inline constexpr char const* product_name = "product";

struct self_test_result {
  std::string kernel;
  bool passed;
};

/// Runs each kernel on a few thousand values of several types, and compares with the portable CPU target.
std::vector<self_test_result> self_test(backend const& candidate);
/// Apart, since few jobs need it.
self_test_result self_test_of_product(backend const& candidate);

}  // namespace gpudiff::kernels
