// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// A patch of the output stays in registers: six rows of as many vectors as the target has room for.
constexpr u32 patch_rows = 6;
constexpr u32 patch_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr std::size_t patch_columns = std::size_t{patch_vectors} * lanes_of<f32_tag>;

HWY_INLINE hn::Vec<f32_tag> fused(hn::Vec<f32_tag> a, hn::Vec<f32_tag> b, hn::Vec<f32_tag> sum) {
  if constexpr (!is_portable) return hn::MulAdd(a, b, sum);
  // Here Highway's would round twice.
  std::array<std::array<float, lanes_of<f32_tag>>, 3> lanes{};
  hn::StoreU(a, f32_tag{}, lanes[0].data());
  hn::StoreU(b, f32_tag{}, lanes[1].data());
  hn::StoreU(sum, f32_tag{}, lanes[2].data());
  for (u32 i = 0; i < lanes_of<f32_tag>; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(f32_tag{}, lanes[2].data());
}

using patch_starts = std::array<float const*, patch_rows>;

/// `right` is packed: `patch_columns` values for each step.
HWY_INLINE void multiply_patch(patch_starts const& left, float const* right, std::size_t steps, float* out,
                               std::size_t out_stride, bool adds) {
  f32_tag const tag;
  hn::Vec<f32_tag>
      sums[patch_rows * patch_vectors];  // NOLINT(*-avoid-c-arrays): a template would drop the vectors' attributes.
  auto const place = [=](u32 i) {
    return out + i / patch_vectors * out_stride + std::size_t{i % patch_vectors} * lanes_of<f32_tag>;
  };
  HWY_UNROLL(24)
  for (u32 i = 0; i < patch_rows * patch_vectors; ++i) sums[i] = adds ? hn::LoadU(tag, place(i)) : hn::Zero(tag);
  for (std::size_t k = 0; k < steps; ++k, right += patch_columns) {
    HWY_UNROLL(24)
    for (u32 i = 0; i < patch_rows * patch_vectors; ++i) {
      sums[i] = fused(hn::Set(tag, left[i / patch_vectors][k]),
                      hn::Load(tag, right + std::size_t{i % patch_vectors} * lanes_of<f32_tag>), sums[i]);
    }
  }
  HWY_UNROLL(24)
  for (u32 i = 0; i < patch_rows * patch_vectors; ++i) hn::StoreU(sums[i], tag, place(i));
}

/// Some rows and columns of the right operand, as slivers of `patch_columns`, the last filled up with zeros.
struct packed_block {
  float* values;
  std::size_t first_step, steps, first_column, columns;

  void pack(matrix_view right) const {
    for (std::size_t k = 0; k < steps; ++k) {
      float const* const row = right.data + (first_step + k) * right.columns + first_column;
      for (std::size_t column = 0; column < columns; column += patch_columns) {
        float* const to = values + column * steps + k * patch_columns;
        if (column + patch_columns <= columns) {
          for (u32 i = 0; i < patch_columns; i += lanes_of<f32_tag>)
            hn::Store(hn::LoadU(f32_tag{}, row + column + i), f32_tag{}, to + i);
        } else {
          std::fill(std::copy(row + column, row + columns, to), to + patch_columns, 0.0F);
        }
      }
    }
  }
};

HWY_NOINLINE inline void multiply_block(matrix_view left, packed_block const& block, float* out, std::size_t out_stride,
                                        bool adds) {
  std::array<float, patch_rows * patch_columns> edge{};
  for (std::size_t row = 0; row < left.rows; row += patch_rows) {
    std::size_t const rows = std::min<std::size_t>(patch_rows, left.rows - row);
    patch_starts starts{};
    for (std::size_t i = 0; i < patch_rows; ++i)
      starts[i] = left.data + (row + std::min(i, rows - 1)) * left.columns + block.first_step;
    for (std::size_t column = 0; column < block.columns; column += patch_columns) {
      std::size_t const columns = std::min(patch_columns, block.columns - column);
      float* const corner = out + row * out_stride + block.first_column + column;
      bool const is_whole = rows == patch_rows && columns == patch_columns;
      for (std::size_t i = 0; !is_whole && adds && i < rows; ++i)
        std::copy_n(corner + i * out_stride, columns, &edge[i * patch_columns]);
      multiply_patch(starts, block.values + column * block.steps, block.steps, is_whole ? corner : edge.data(),
                     is_whole ? out_stride : patch_columns, adds);
      for (std::size_t i = 0; !is_whole && i < rows; ++i)
        std::copy_n(&edge[i * patch_columns], columns, corner + i * out_stride);
    }
  }
}

inline void multiply(matrix_view left, matrix_view right, float* out, bool adds, float* scratch) {
  if (right.rows == 0 && !adds) std::fill_n(out, left.rows * right.columns, 0.0F);
  // A block fills the scratch, which fits the L2 cache, however flat or narrow the operand is.
  std::size_t const width = std::min<std::size_t>(right.columns, 256);
  std::size_t const steps =
      std::min(right.rows,
               product_scratch / std::max((width + patch_columns - 1) / patch_columns * patch_columns, patch_columns));
  for (std::size_t step = 0; step < right.rows; step += steps) {
    std::size_t const columns = product_scratch / steps / patch_columns * patch_columns;
    for (std::size_t column = 0; column < right.columns; column += columns) {
      packed_block const block{scratch, step, std::min(steps, right.rows - step), column,
                               std::min(columns, right.columns - column)};
      block.pack(right);
      multiply_block(left, block, out, right.columns, adds || step != 0);
    }
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
