#include "adapters/matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "weights/values.hpp"

namespace gpudiff::adapters {

matrix transpose(kernels::matrix_view source) {
  constexpr std::size_t band = 16;  // A cache line of the result.
  matrix turned = matrix::zeros(source.columns, source.rows);
  for (std::size_t first = 0; first < source.rows; first += band) {
    std::size_t const end = std::min(first + band, source.rows);
    for (std::size_t column = 0; column < source.columns; ++column) {
      for (std::size_t row = first; row < end; ++row)
        turned.values[column * source.rows + row] = source.data[row * source.columns + column];
    }
  }
  return turned;
}

matrix product(kernels::matrix_unit& unit, kernels::matrix_view left, kernels::matrix_view right) {
  matrix out = matrix::zeros(left.rows, right.columns);
  unit.multiply(left, right, out.values.data(), false);
  return out;
}

matrix load_matrix(tensor const& entry) {
  std::size_t const rows = entry.dims.empty() ? 1 : entry.dims[0];
  matrix loaded{rows, entry.count() / rows, read_values<float>(entry)};
  if (!std::isfinite(dot(loaded.values, loaded.values)))
    fail(errc::refused, "{}: tensor '{}' has NaN or infinity", entry.where.data->origin(), entry.name);
  return loaded;
}

double dot(std::span<float const> a, std::span<float const> b) {
  std::array<double, 8> sums{};
  std::size_t const whole = a.size() - a.size() % sums.size();
  for (std::size_t i = 0; i < whole; i += sums.size()) {
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += double{a[i + lane]} * b[i + lane];
  }
  for (std::size_t i = whole; i < a.size(); ++i) sums[0] += double{a[i]} * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace gpudiff::adapters
