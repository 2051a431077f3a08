#pragma once

#include <functional>
#include <optional>
#include <span>

#include "formats/checkpoint.hpp"

namespace gpudiff::weights {

/// Fills a span with numbers from a position on. For a scale grid, both cover whole rows of the grid.
using number_reader = std::function<void(std::uint64_t first, std::span<float>)>;

/// Cuts a stack of matrices into boxes that each share a scale. The last box of a row or column may be short.
struct scale_grid {
  std::uint64_t matrix_rows = 1;
  std::uint64_t matrix_columns = 1;
  std::uint64_t group_rows = 1;
  std::uint64_t group_columns = 1;
  /// The scales in a row of the grid.
  std::uint64_t columns = 1;

  /// The row of the grid for a row of the stack.
  [[nodiscard]] std::uint64_t row_of(std::uint64_t row) const {
    return row / matrix_rows * divide_up(matrix_rows, group_rows) + row % matrix_rows / group_rows;
  }
};

/// The one form to which every layout is reduced: a value is `(level - zero) * scale + bias`.
struct packed_matrix {
  /// One for each value, in row-major order and without padding.
  location codes{};
  /// The codes are fields of `bits` in a little-endian stream, or without `bits` they are levels of `code_type`.
  std::uint32_t bits = 0;
  dtype code_type = dtype::u8;
  bool high_nibble_first = false;
  /// The level of each 4-bit field. Without this, a field is its own level.
  number_reader levels{};

  scale_grid grid{};
  number_reader scales{};
  number_reader zeros{};
  number_reader biases{};
  /// The group of each column, in place of the grid's even ones.
  std::optional<tensor> column_groups{};

  /// The bytes of the codes of the first `count` values.
  [[nodiscard]] std::uint64_t code_bytes(std::uint64_t count) const {
    return bits != 0 ? divide_up(count * bits, 8) : bytes_of(code_type, count);
  }
};

}  // namespace gpudiff::weights
