#pragma once

#include <cstddef>
#include <span>

namespace gpudiff::kernels {

/// Row-major and without gaps.
struct matrix_view {
  float const* data;
  std::size_t rows;
  std::size_t columns;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
};

/// One thread's FP32 matrix products on a backend.
class matrix_unit {
 public:
  virtual ~matrix_unit() = default;

  /// Says that these values will be an operand again and again, and stay as they are until the next call. A GPU then
  /// uploads them once.
  virtual void keep(std::span<float const> /*values*/) {}

  /// Each element of `out` is one chain of fused multiply-adds in the order of the inner index. It starts from zero, or
  /// with `adds` from what is there. So every backend gives the same bits, and so does a product done in panels.
  virtual void multiply(matrix_view left, matrix_view right, float* out, bool adds) = 0;
};

}  // namespace gpudiff::kernels
