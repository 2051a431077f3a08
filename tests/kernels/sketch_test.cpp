#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(sketch_kernel);

u32 key_of_index(u64 index) {
  u32 x = static_cast<u32>(index) + 0x9E3779B9;
  x = (x ^ x >> 16U) * 0x85EBCA6B;
  x = (x ^ x >> 13U) * 0xC2B2AE35;
  return (x ^ x >> 16U) | 1U;
}

TEST_P(sketch_kernel, gives_the_worked_example) {
  std::vector<double> expected(1024);
  expected[0] = 6;
  expected[1] = -4;
  expected[2] = 3;
  expected[1023] = 4;
  segment const work{.kind = kernel::sketch, .row_length = 3};
  EXPECT_EQ(
      reference::decode(dtype::f64, output_of(run(work, tile_of(dtype::i32, {1, 2, 3, 4, 5, 6}), {}, dtype::f32))),
      expected);
}

TEST_P(sketch_kernel, has_the_bits_of_a_sum_in_order_wherever_rows_and_tiles_end) {
  std::vector<double> values = reference::bell(5003, 1);
  for (dtype const type : {dtype::f32, dtype::bf16, dtype::f16, dtype::f64, dtype::f32}) {
    if (type == dtype::f64) {
      values[7] = reference::nan;
      values[3000] = -reference::inf;
    }
    tile_data const tile = tile_of(type, values);
    std::vector<double> const stored = tile.values();
    for (u64 const length : {1, 3, 100, 1024, 1500, 100000}) {
      for (u64 const first : {u64{0}, u64{5} << 32U}) {
        std::vector<double> expected(1024);
        for (std::size_t i = 0; i < stored.size(); ++i) {
          u64 const row = (first + i) / length;
          u64 const column = (first + i) % length;
          double const sign = (key_of_index(row) * key_of_index(column) & 0x80000000) != 0 ? -1 : 1;
          if (std::isfinite(stored[i])) expected[(column % 1024 + 1024 - row % 1024) % 1024] += sign * stored[i];
        }
        segment const work{.kind = kernel::sketch, .first_element = first, .row_length = length};
        ASSERT_EQ(reference::decode(dtype::f64, output_of(run(work, tile, {}, dtype::f32))), expected)
            << name_of(type) << " " << length << " " << first;
      }
    }
  }
}

TEST_P(sketch_kernel, sums_the_finite_values_and_their_squares) {
  std::vector<double> values(1000);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 3 : -1;
  segment const work{.kind = kernel::sketch, .row_length = 70};
  auto const figures = [&] {
    sketch_partial const found = run(work, tile_of(dtype::bf16, values), {}, dtype::f32).partials[0].sketch;
    return std::tuple{found.sum, found.squares, found.non_finite};
  };
  EXPECT_EQ(figures(), std::tuple(1000, 5000, 0));
  values[0] = reference::inf;
  values[69] = reference::nan;
  EXPECT_EQ(figures(), std::tuple(998, 4990, 2));
}

}  // namespace
}  // namespace gpudiff::kernels
