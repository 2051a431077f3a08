#include <map>

#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(piece_kernel);

/// The five figures of each piece in turn, value by value.
std::vector<double> expected_pieces(segment const& work, std::vector<double> const& a, std::vector<double> const& b) {
  std::map<std::pair<u64, u64>, std::array<double, 5>> pieces;
  for (std::size_t i = 0; i < a.size(); ++i) {
    u64 const position = work.first_element + i;
    auto& [dd, aa, bb, largest_a, largest_b] = pieces[{position / work.row_length, position % work.row_length / 32}];
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
    dd += (b[i] - a[i]) * (b[i] - a[i]);
    aa += a[i] * a[i];
    bb += b[i] * b[i];
    largest_a = std::max(largest_a, std::abs(a[i]));
    largest_b = std::max(largest_b, std::abs(b[i]));
  }
  std::vector<double> all;
  for (auto const& [place, figures] : pieces) {
    all.insert(all.end(), figures.begin(), figures.end());
    all.push_back(0);  // No strays are counted without a tolerance.
  }
  return all;
}

TEST_P(piece_kernel, sums_each_piece_wherever_rows_and_tiles_end) {
  std::vector<double> spoiled = reference::bell(4200, 3);
  spoiled[5] = reference::nan;
  spoiled[2050] = reference::inf;
  tile_data const plain = tile_of(dtype::f32, reference::bell(4200, 1));
  for (tile_data const& other : {tile_of(dtype::bf16, reference::bell(4200, 2)), tile_of(dtype::f16, spoiled),
                                 tile_of(dtype::f64, tile_of(dtype::f32, reference::bell(4200, 4)).values())}) {
    for (u64 const length : {1, 31, 32, 33, 100, 576, 2048, 100000}) {
      for (u64 const first : {u64{0}, u64{tile_elements}, u64{5} << 32}) {
        segment const work{.kind = kernel::row_pieces, .first_element = first, .row_length = length};
        std::vector<double> const found = reference::decode(dtype::f32, output_of(run(work, other, plain, dtype::f32)));
        std::vector<double> const expected = expected_pieces(work, other.values(), plain.values());
        ASSERT_EQ(found.size(), expected.size());
        for (std::size_t i = 0; i < found.size(); ++i)
          ASSERT_NEAR(found[i], expected[i], 1e-6 * expected[i] + 1e-12)
              << name_of(other.type) << " " << length << " " << first << " " << i;
      }
    }
  }
}

TEST_P(piece_kernel, counts_values_past_a_share_of_their_pieces_largest) {
  // In each piece the largest is 8, so a stray is over 0.5 + 0.25 away, and at most 7 on both sides.
  std::vector<double> a(96, 1);
  a[0] = a[32] = a[64] = -8;
  std::vector<double> b = a;
  b[1] = 1.75;
  b[2] = b[31] = 2;
  b[3] = 7.5;
  b[70] = -7;
  b[71] = reference::nan;
  for (std::size_t const count : {64, 96}) {  // A NaN leads to the scalar kernel.
    segment const work{.kind = kernel::row_pieces, .row_length = 96, .allowed = {0.25, 1.0 / 16}};
    std::vector<double> const found = reference::decode(
        dtype::f32, output_of(run(work, tile_of(dtype::bf16, {a.begin(), a.begin() + static_cast<long>(count)}),
                                  tile_of(dtype::f32, {b.begin(), b.begin() + static_cast<long>(count)}), dtype::f32)));
    for (std::size_t piece = 0; piece < count / 32; ++piece)
      EXPECT_EQ(found[6 * piece + 5], (std::array{2, 0, 1}[piece]));
  }
}

TEST_P(piece_kernel, pair_sums_count_unequal_values_beside_those_past_a_tolerance) {
  std::vector<double> a(100, 1);
  std::vector<double> b = a;
  b[3] = b[99] = 1.25;
  b[7] = 3;
  segment const work{.kind = kernel::pair_sums, .allowed = {0.5, 0}};
  auto const tally = [&] {
    pair_partial const found = run(work, tile_of(dtype::bf16, a), tile_of(dtype::f32, b)).partials[0].pair;
    return std::array{found.changed, found.unequal, found.unequal_non_finite};
  };
  EXPECT_EQ(tally(), (std::array<u64, 3>{1, 3, 0}));
  a[1] = b[1] = b[2] = reference::nan;
  EXPECT_EQ(tally(), (std::array<u64, 3>{2, 4, 1}));
}

}  // namespace
}  // namespace gpudiff::kernels
