#include <bit>

#include "kernels/common/brackets.hpp"
#include "kernels/cpu/vector_kernels.hpp"
#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(select_kernels);

TEST_P(select_kernels, brackets_count_what_is_below_and_keep_what_is_inside) {
  std::vector<double> values = reference::bell(5003, 1);
  double const unit = *std::ranges::max_element(values) / 40;
  for (std::size_t i = 0; i < 40; ++i) values[100 * i] = i % 2 == 0 ? 0.0 : -0.0;
  for (dtype const type : {dtype::f32, dtype::bf16}) {
    tile_data const tile = tile_of(type, values);
    // A key stands for the values whose BF16, rounded toward zero, is the same.
    auto const coarse = [](double x) {
      return std::bit_cast<float>(std::bit_cast<u32>(static_cast<float>(x)) >> 16 << 16);
    };
    std::array const low{coarse(-8 * unit), -0.0F, coarse(6 * unit)};
    std::array const high{coarse(-7 * unit), 0.0F, coarse(7 * unit)};
    bracket_set ranges;
    std::ranges::transform(low, ranges.low, coarse_key);
    std::ranges::transform(high, ranges.end, [](float x) { return static_cast<std::int16_t>(coarse_key(x) + 1); });
    std::array<u32, 3> below{};
    std::vector<double> inside;
    for (double const x : tile.values()) {
      for (u32 k = 0; k < 3; ++k) {
        below[k] += coarse(x) < low[k] ? 1 : 0;
        if (low[k] <= coarse(x) && coarse(x) <= high[k]) inside.push_back(x);
      }
    }
    batch const& done = run({.kind = kernel::brackets, .brackets = ranges}, tile, {}, dtype::f32);
    brackets_partial const found = done.partials[0].brackets;
    EXPECT_THAT(found.below, testing::ElementsAreArray(below));
    std::vector<double> kept = reference::decode(dtype::f32, output_of(done).substr(0, sizeof(float) * found.kept));
    std::ranges::sort(kept);
    std::ranges::sort(inside);
    EXPECT_EQ(kept, inside);
  }
}

TEST_P(select_kernels, brackets_count_on_past_their_room) {
  segment const work{.kind = kernel::brackets, .brackets = {{0, 0, 0}, {coarse_key(2), 0, 0}}};
  EXPECT_EQ(run(work, tile_of(dtype::f32, std::vector<double>(5003, 1)), {}, dtype::f32).partials[0].brackets.kept,
            5003);
}

TEST(selection, gives_the_values_that_a_sort_does) {
  for (vector_kernels const& vectors : supported_vector_kernels()) {
    for (u32 const count : edge_counts) {
      for (dtype const type : {dtype::bf16, dtype::f16, dtype::f8_e5m2}) {
        // The last has many ties.
        std::vector<double> sorted = tile_of(type, reference::bell(count, count)).values();
        dtype const stored = type == dtype::f16 ? type : dtype::bf16;
        tile_data const tile = tile_of(stored, sorted);
        std::vector<float> const floats{sorted.begin(), sorted.end()};
        std::ranges::sort(sorted);
        quartile_partial small{};
        vectors.small_quartiles({reinterpret_cast<u8 const*>(tile.bytes.data()), stored, 2}, count, small);
        EXPECT_EQ(small.is_given, vectors.target != std::string_view{"portable"});
        for (u32 q = 1; q <= 3; ++q) {
          auto const low = static_cast<std::size_t>(std::floor(q * (count - 1) / 4.0));
          auto const high = static_cast<std::size_t>(std::ceil(q * (count - 1) / 4.0));
          std::vector<float> spoiled = floats;
          std::array<float, 2> const two = vectors.select_neighbours(spoiled, low);
          ASSERT_EQ(std::pair(double{two[0]}, double{two[high - low]}), std::pair(sorted[low], sorted[high])) << count;
          if (!small.is_given) continue;
          ASSERT_EQ(std::pair(double{small.values[2 * q - 2]}, double{small.values[2 * q - 1]}),
                    std::pair(sorted[low], sorted[high]))
              << count;
        }
      }
    }
  }
}

}  // namespace
}  // namespace gpudiff::kernels
