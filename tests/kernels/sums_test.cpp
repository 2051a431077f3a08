#include "engine/measures/moments.hpp"
#include "kernels/rates.hpp"
#include "kernels/self_test.hpp"
#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

using reference::inf;
using reference::nan;

ON_EVERY_BACKEND(sum_kernels);

constexpr std::array real_types{dtype::f32, dtype::bf16, dtype::f16, dtype::f64, dtype::f8_e5m2,
                                dtype::i8,  dtype::u16,  dtype::i32, dtype::i64};

void expect_moments(moments_partial const& tile, std::vector<double> const& values) {
  reference::summary const expected{values};
  moments const found = moments_of_tile(tile);
  EXPECT_EQ(std::tuple(found.finite, found.nan, found.inf, found.zeros),
            std::tuple(expected.sorted.size(), expected.nan, expected.inf, expected.zeros));
  if (expected.sorted.empty()) return;
  EXPECT_EQ(found.min, expected.sorted.front());
  EXPECT_EQ(found.max, expected.sorted.back());
  EXPECT_NEAR(static_cast<double>(found.mean), expected.mean, 1e-12 * std::max(-found.min, found.max));
  long double const variance = found.m2 / found.finite;
  EXPECT_CLOSE(std::sqrt(variance), expected.std_dev);
  if (found.min == found.max) return;
  EXPECT_NEAR(static_cast<double>(found.m3 / found.finite / std::pow(variance, 1.5L)), expected.skewness, 1e-9);
  EXPECT_NEAR(static_cast<double>(found.m4 / found.finite / variance / variance - 3), expected.kurtosis, 1e-9);
}

void expect_pair(pair_partial const& found, reference::distance const& expected) {
  EXPECT_EQ(std::tuple(found.changed, found.non_finite, found.max_abs),
            std::tuple(expected.changed, expected.non_finite, expected.max_abs));
  EXPECT_CLOSE(found.sum_abs, expected.sum_abs);
  EXPECT_CLOSE(found.sum_dd, expected.dd);
  EXPECT_CLOSE(found.sum_aa, expected.aa);
  EXPECT_CLOSE(found.sum_bb, expected.bb);
  EXPECT_NEAR(found.sum_ab, static_cast<double>(expected.ab),
              1e-10 * static_cast<double>(std::sqrt(expected.aa * expected.bb)));
}

TEST_P(sum_kernels, moments_of_every_type_and_length) {
  for (unsigned i = 0; i < 4 * edge_counts.size(); ++i) {
    SCOPED_TRACE(i);
    tile_data const tile = sample_tile(real_types.at(i % real_types.size()), edge_counts.at(i % edge_counts.size()), i);
    expect_moments(run({.kind = kernel::moments}, tile).partials[0].moments, tile.values());
  }
}

TEST_P(sum_kernels, moments_survive_awkward_ranges) {
  for (tile_data const& tile :
       {tile_of(dtype::f32, reference::bell(tile_elements, 1, 1, 1e-4)),
        tile_of(dtype::f32, reference::bell(5000, 6, 0.95, 1)),
        tile_of(dtype::bf16, reference::bell(5000, 7, -1.05, 1)),
        tile_of(dtype::f32, reference::bell(5000, 2, 1e-20, 1e-20)),
        tile_of(dtype::f32, reference::bell(5000, 3, 3e38, 1e36)),
        tile_of(dtype::f64, reference::bell(500, 4, 1e308, 1e306)),
        tile_of(dtype::f64, reference::bell(500, 5, 0, 1e-300)), tile_of(dtype::f32, std::vector<double>(300, 0.1))}) {
    expect_moments(run({.kind = kernel::moments}, tile).partials[0].moments, tile.values());
  }
}

TEST_P(sum_kernels, moments_count_and_skip_special_values) {
  for (std::size_t const position : {0, 17, 98}) {
    for (double const special : {nan, inf, -inf, -0.0}) {
      std::vector<double> values = reference::bell(99, 6);
      values[position] = special;
      tile_data const tile = tile_of(dtype::f32, values);
      expect_moments(run({.kind = kernel::moments}, tile).partials[0].moments, tile.values());
    }
  }
  expect_moments(run({.kind = kernel::moments}, tile_of(dtype::f32, {nan, inf})).partials[0].moments, {nan, inf});
}

TEST_P(sum_kernels, sizes_give_counts_extremes_and_rms) {
  std::vector<tile_data> tiles;
  for (unsigned i = 0; i < 4 * edge_counts.size(); ++i)
    tiles.push_back(sample_tile(real_types.at(i % 4), edge_counts.at(i % edge_counts.size()), i));
  for (dtype const type : {dtype::bf16, dtype::f16, dtype::f32}) {
    for (double const mean : {-3.0, 3.0}) tiles.push_back(tile_of(type, reference::bell(300, 1, mean, 0.1)));
    for (double const special : {nan, -inf, -0.0, 6e-8}) {
      std::vector<double> values(200);
      values[37] = special;
      tiles.push_back(tile_of(type, values));
    }
  }
  tiles.push_back(tile_of(dtype::bf16, std::vector<double>(tile_elements)));
  for (tile_data const& tile : tiles) {
    SCOPED_TRACE(&tile - tiles.data());
    reference::summary const expected{tile.values()};
    moments const found = moments_of_tile(run({.kind = kernel::moments, .sizes_only = true}, tile).partials[0].moments);
    EXPECT_EQ(std::tuple(found.nan, found.inf, found.zeros, found.min, found.max),
              std::tuple(expected.nan, expected.inf, expected.zeros, expected.sorted.front(), expected.sorted.back()));
    long double squares = 0;
    for (long double const x : expected.sorted) squares += x * x;
    EXPECT_CLOSE(found.rms(), std::sqrt(squares / expected.sorted.size()));
  }
}

// An audit that resumes from its records measures some checkpoints without their neighbours.
TEST_P(sum_kernels, sizes_have_the_same_bits_after_pair_sums) {
  std::array const types{dtype::bf16, dtype::f16, dtype::f32, dtype::i8};
  for (unsigned i = 0; i < 64; ++i) {
    u32 const count = 4000 + i;
    std::array const tiles{sample_tile(types.at(i % 4), count, i),
                           sample_tile(types.at(i / 4 % 4), count, i < 48 ? i + 99 : i)};
    batch& target = lane_->acquire(0, 0, 0);
    std::array const sides{place(target, tiles[0]), place(target, tiles[1])};
    for (bool const after_pair : {false, true}) {
      if (after_pair)
        target.segments.push_back({.kind = kernel::pair_sums, .count = count, .a = sides[0], .b = sides[1]});
      for (operand const& side : sides)
        target.segments.push_back({.kind = kernel::moments, .sizes_only = true, .count = count, .a = side});
    }
    lane_->submit(0);
    auto const& found = lane_->receive(0).partials;
    for (std::size_t side = 0; side < 2; ++side)
      EXPECT_EQ(found[3 + side].moments.sums[1], found[side].moments.sums[1]) << i;
  }
}

TEST_P(sum_kernels, pair_sums_see_one_change_anywhere_in_a_copy) {
  for (dtype const type : {dtype::bf16, dtype::f16, dtype::f32}) {
    std::vector<double> const values = reference::bell(515, 1);
    for (std::size_t const position : {0, 255, 256, 511, 514}) {
      std::vector<double> moved = values;
      moved[position] += 1;
      tile_data const a = tile_of(type, values);
      tile_data const b = tile_of(type, moved);
      expect_pair(run({.kind = kernel::pair_sums}, a, b).partials[0].pair, {a.values(), b.values()});
    }
  }
}

TEST_P(sum_kernels, pair_sums_of_every_two_types) {
  for (unsigned i = 0; i < real_types.size() * real_types.size(); ++i) {
    SCOPED_TRACE(i);
    u32 const count = i == 10 ? tile_elements : edge_counts.at(i % edge_counts.size());
    tile_data const a = sample_tile(real_types.at(i % real_types.size()), count, i);
    tile_data const b = sample_tile(real_types.at(i / real_types.size()), count, i + 500);
    tolerance const allowed{i % 2 == 0 ? 0 : 0.25, i % 4 < 2 ? 0 : 0.5};
    expect_pair(run({.kind = kernel::pair_sums, .allowed = allowed}, a, b).partials[0].pair,
                {a.values(), b.values(), allowed.absolute, allowed.relative});
  }
}

TEST_P(sum_kernels, pair_sums_of_unlike_sizes_and_of_copies) {
  for (dtype const type : {dtype::f32, dtype::bf16}) {
    tile_data const tiny = tile_of(type, reference::bell(3000, 1, 0, 1e-20));
    tile_data const large = tile_of(type, reference::bell(3000, 2, 0, 1e20));
    tile_data const zeros = tile_of(type, std::vector<double>(3000));
    for (auto const& [a, b] : {std::pair{tiny, large}, {large, tiny}, {large, large}, {zeros, tiny}, {tiny, zeros}}) {
      expect_pair(run({.kind = kernel::pair_sums}, a, b).partials[0].pair, {a.values(), b.values()});
    }
  }
}

TEST_P(sum_kernels, pair_sums_treat_special_values_as_specified) {
  std::vector<double> a{nan, nan, inf, inf, 1, -0.0, 2};
  std::vector<double> b{-nan, 1, inf, -inf, inf, 0.0, 3};
  a.resize(80, 1);
  b.resize(80, 1);
  pair_partial const found =
      run({.kind = kernel::pair_sums}, tile_of(dtype::f32, a), tile_of(dtype::bf16, b)).partials[0].pair;
  EXPECT_EQ(std::tuple(found.changed, found.non_finite, found.max_abs, found.sum_dd), std::tuple(4, 5, 1, 1));
  pair_partial const same =
      run({.kind = kernel::pair_sums}, tile_of(dtype::bf16, a), tile_of(dtype::bf16, a)).partials[0].pair;
  EXPECT_EQ(std::tuple(same.changed, same.non_finite), std::tuple(0, 4));
}

TEST_P(sum_kernels, pair_sums_compare_large_integers_and_complex_numbers_exactly) {
  constexpr i64 big = i64{1} << 62;
  pair_partial found = run({.kind = kernel::pair_sums}, {dtype::i64, reference::raw_bytes<i64>({big, -big - 1, -1})},
                           {dtype::i64, reference::raw_bytes<i64>({big + 1, -big - 1, -1})})
                           .partials[0]
                           .pair;
  EXPECT_EQ(std::tuple(found.changed, found.max_abs), std::tuple(1, 1));
  found = run({.kind = kernel::pair_sums}, {dtype::c64, reference::raw_bytes<float>({1, 1, 5, 6})},
              {dtype::c64, reference::raw_bytes<float>({4, 5, 5, 6})})
              .partials[0]
              .pair;
  EXPECT_EQ(std::tuple(found.changed, found.max_abs), std::tuple(1, 5));
}

TEST_P(sum_kernels, sigmoid_sum_rounds_each_step_to_f32) {
  reference::float_format const half = reference::format_of(dtype::f16);
  std::vector<tile_data> tiles{every_pattern(dtype::f16), every_pattern(dtype::bf16)};
  // Without NaN, which would send the whole tile to the scalar kernel.
  for (std::size_t const sign : {0, 0x8000})
    tiles.push_back({dtype::f16, every_pattern(dtype::f16).bytes.substr(2 * sign, std::size_t{2} * 0x7C01)});
  for (unsigned i = 0; i < 2 * edge_counts.size(); ++i)
    tiles.push_back(sample_tile(real_types.at(i % 6), edge_counts.at(i % edge_counts.size()), i));
  for (tile_data const& tile : tiles) {
    double sum = 0;
    u64 nans = 0;
    for (double const x : tile.values()) {
      auto const exponential =
          static_cast<float>(std::exp(-static_cast<long double>(half.decode(half.encode(static_cast<float>(x))))));
      if (std::isnan(x)) {
        ++nans;
      } else {
        sum += 1.0F / (1.0F + exponential) - 0.5F;
      }
    }
    sigmoid_partial const found = run({.kind = kernel::sigmoid_sum}, tile).partials[0].sigmoid;
    EXPECT_EQ(std::ldexp(found.sum, -25), sum) << name_of(tile.type) << " x " << tile.count();
    EXPECT_EQ(found.nan, nans);
  }
}

TEST_P(sum_kernels, each_small_value_has_its_own_exact_sigmoid) {
  if (GetParam() == "cuda") GTEST_SKIP() << "It looks every value up.";
  // One value to a tile, so that two errors cannot cancel. The last few are past the range that is computed.
  for (u32 pattern = 0; pattern < 0x3410; ++pattern) {
    for (u32 const sign : {0, 0x8000}) {
      std::vector<u16> const copies(32, static_cast<u16>(sign | pattern));
      long double const x = reference::format_of(dtype::f16).decode(sign | pattern);
      float const term = 1.0F / (1.0F + static_cast<float>(std::exp(-x))) - 0.5F;
      i64 const sum =
          run({.kind = kernel::sigmoid_sum}, {dtype::f16, reference::raw_bytes<u16>(copies)}).partials[0].sigmoid.sum;
      ASSERT_EQ(std::ldexp(sum, -25), 32.0 * term) << x;
    }
  }
  for (double const x : {-0.2498779296875, 0.2498779296875}) {  // The largest sums of whole runs.
    float const term = 1.0F / (1.0F + static_cast<float>(std::exp(-x))) - 0.5F;
    tile_data const tile = tile_of(dtype::f16, std::vector<double>(1024, x));
    EXPECT_EQ(std::ldexp(run({.kind = kernel::sigmoid_sum}, tile).partials[0].sigmoid.sum, -25), 1024.0 * term);
  }
}

TEST_P(sum_kernels, slots_in_flight_keep_their_own_results) {
  std::size_t const slots = lane_->slots();
  constexpr u32 rounds = 6;
  for (u32 round = 0; round < rounds + slots; ++round) {
    if (round >= slots) {
      batch const& done = lane_->receive(round % slots);
      for (u32 i = 0; i < 5; ++i) EXPECT_EQ(done.partials[i].moments.max, 10 * (round - slots) + i);
    }
    if (round >= rounds) continue;
    batch& next = lane_->acquire(round % slots, 0, 0);
    for (u32 i = 0; i < 5; ++i) {
      next.segments.push_back(
          {.kind = kernel::moments, .count = 3, .a = place(next, tile_of(dtype::f32, {-1, 10.0 * round + i, -2}))});
    }
    lane_->submit(round % slots);
  }
}

TEST_P(sum_kernels, a_rate_is_measured_within_the_backends_limits) {
  EXPECT_GT(measure_rate(*backend_, kernel::sort), 0);  // Its output is as large as its input.
}

TEST_P(sum_kernels, pass_the_self_test) {
  std::vector<self_test_result> const results = self_test(*backend_);
  EXPECT_EQ(results.size(), kernel_count);
  EXPECT_TRUE(self_test_of_product(*backend_).passed);
  for (self_test_result const& result : results) EXPECT_TRUE(result.passed) << result.kernel;
}

}  // namespace
}  // namespace gpudiff::kernels
