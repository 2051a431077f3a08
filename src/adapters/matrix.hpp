#pragma once

#include <vector>

#include "formats/checkpoint.hpp"
#include "kernels/backend.hpp"

namespace gpudiff::adapters {

/// Row-major.
struct matrix {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::vector<float> values{};

  static matrix zeros(std::size_t rows, std::size_t columns) {
    return {rows, columns, std::vector<float>(rows * columns)};
  }

  [[nodiscard]] kernels::matrix_view view() const { return some_rows(0, rows); }
  [[nodiscard]] kernels::matrix_view some_rows(std::size_t first, std::size_t count) const {
    return {values.data() + first * columns, count, columns};
  }
  void scale(double factor) {
    for (float& one : values) one = static_cast<float>(one * factor);
  }
};

matrix transpose(kernels::matrix_view source);
matrix product(kernels::matrix_unit& unit, kernels::matrix_view left, kernels::matrix_view right);

/// With all axes after the first as one. Throws if a value is not finite.
matrix load_matrix(tensor const& entry);

/// In F64, in an order that depends on the length alone.
double dot(std::span<float const> a, std::span<float const> b);

/// up x down.
struct low_rank {
  matrix up;
  matrix down;
};

inline low_rank transposed(low_rank const& factors) {
  return {transpose(factors.down.view()), transpose(factors.up.view())};
}

}  // namespace gpudiff::adapters
