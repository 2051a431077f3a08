#include <bit>
#include <map>

#include "kernels/common/combine.hpp"
#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

class combine_kernels : public every_backend {
 protected:
  struct outcome {
    std::string bytes;
    combine_partial tally;
  };

  static outcome combine_on(lane& worker, combine_rule const& rule, std::vector<tile_data> const& tiles,
                            std::vector<combine_term> terms, dtype out) {
    u32 const count = tiles[0].count();
    batch& target = worker.acquire(0, (tiles.size() + 1) * count * sizeof(double) + 4096, count * sizeof(double) + 64);
    terms.resize(tiles.size());
    for (std::size_t i = 0; i < tiles.size(); ++i) terms[i].source = place(target, tiles[i]);
    target.segments.push_back({.kind = kernel::combine,
                               .count = count,
                               .a = add_combine_tile(target, rule, terms),
                               .out = add_output(target, out, count)});
    worker.submit(0);
    batch const& done = worker.receive(0);
    return {output_of(done), done.partials[0].combine};
  }

  std::vector<double> combined(combine_rule const& rule, std::vector<std::vector<double>> const& inputs,
                               std::vector<combine_term> const& terms, dtype out = dtype::f32) {
    std::vector<tile_data> tiles;
    tiles.reserve(inputs.size());
    for (std::vector<double> const& values : inputs) tiles.push_back(tile_of(dtype::f32, values));
    outcome const found = combine_on(*lane_, rule, tiles, terms, out);
    tally_ = found.tally;
    return reference::decode(out, found.bytes);
  }

  combine_partial tally_{};
};

INSTANTIATE_TEST_SUITE_P(kernels, combine_kernels, testing::ValuesIn(backend_names()),
                         [](auto const& backend_name) { return backend_name.param; });

using testing::ElementsAre;

TEST_P(combine_kernels, average_any_number_of_inputs_of_any_types) {
  constexpr std::array types{dtype::bf16, dtype::f32, dtype::f16, dtype::f64, dtype::f8_e4m3};
  for (unsigned round = 0; round < edge_counts.size(); ++round) {
    std::vector<tile_data> tiles;
    std::vector<combine_term> terms;
    std::vector<long double> sums(edge_counts.at(round));
    for (unsigned i = 0; i < 1 + 2 * round; ++i) {
      tiles.push_back(sample_tile(types.at((round + i) % types.size()), edge_counts.at(round), i));
      terms.push_back({.weight = 0.3 * i - 1});
      std::vector<double> const values = tiles.back().values();
      for (std::size_t at = 0; at < sums.size(); ++at)
        sums[at] += static_cast<long double>(terms[i].weight) * values[at] / 7;
    }
    dtype const out = round % 2 == 0 ? dtype::f32 : dtype::f64;
    std::vector<double> const found =
        reference::decode(out, combine_on(*lane_, {.divisor = 7}, tiles, terms, out).bytes);
    for (std::size_t at = 0; at < sums.size(); ++at) {
      auto const expected = static_cast<double>(sums[at]);
      ASSERT_NEAR(found[at], expected, 1e-14 + (out == dtype::f32 ? 0x1p-24 * std::abs(expected) : 0))
          << round << " " << at;
    }
  }
}

TEST_P(combine_kernels, round_once) {
  // A hair above and below the middle of two values. F32 would round the hair away, and the tie go to the even one.
  EXPECT_THAT(combined({}, {{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8}, {0x1p-40, -0x1p-40, 0}}, {}, dtype::bf16),
              ElementsAre(1 + 0x1p-7, 1 + 0x1p-7, 1));
  EXPECT_THAT(combined({}, {{1 + 0x1p-11}, {0x1p-40}}, {}, dtype::f16), ElementsAre(1 + 0x1p-10));
  EXPECT_THAT(combined({}, {{1, 1}, {0x1p-24, 0x1p-40}}, {}), ElementsAre(1, 1));
}

TEST_P(combine_kernels, elect_a_sign_and_divide_by_the_weights_that_have_it) {
  std::vector<std::vector<double>> const inputs{{10, 10, 10, 10, 10}, {11, 14, 13, 10, 10}, {12, 9, 9, 8, 10}};
  std::vector<combine_term> const terms{{}, {.weight = 1}, {.weight = 3}};
  combine_rule rule{.has_base = true, .elects_sign = true, .scale = 2};
  EXPECT_THAT(combined(rule, inputs, terms), ElementsAre(24, 18, 16, -2, 10));
  rule.divides_by_elected = true;
  EXPECT_THAT(combined(rule, inputs, terms), ElementsAre(13.5, 18, 16, 6, 10));
}

TEST_P(combine_kernels, keep_magnitudes_at_the_cut_up_to_an_index) {
  delta_filter const filter{thinning::by_magnitude, std::bit_cast<u32>(2.0F), 3};
  EXPECT_THAT(combined({.has_base = true}, {{1, 1, 1, 1, 1}, {3, 2, -1, 3, -5}}, {{}, {.filter = filter}}),
              ElementsAre(3, 1, -1, 1, -5));
}

TEST_P(combine_kernels, name_the_input_with_a_nan_even_where_it_is_dropped) {
  using reference::inf;
  combine_term const dropped{.filter = {thinning::at_random}};
  for (std::size_t const culprit : {0, 1, 2}) {
    for (double const special : {reference::nan, inf}) {
      std::vector<std::vector<double>> inputs(3, std::vector<double>(3000, 1));
      inputs[culprit][2500] = special;
      combined({.has_base = true, .elects_sign = culprit == 1}, inputs, {{}, dropped, dropped});
      EXPECT_EQ(tally_.spoiled_by, culprit + 1);
    }
  }
  EXPECT_THAT(combined({.has_base = true}, {{-inf, 1}, {-inf, 2}}, {}, dtype::f16), ElementsAre(-inf, 2));
  EXPECT_EQ(tally_.spoiled_by + tally_.loss.overflowed, 0);
  for (dtype const out : {dtype::f32, dtype::f16}) {
    combined({}, {{3e38, 1}, {3e38, 1}}, {}, out);
    EXPECT_EQ(std::pair(tally_.loss.overflowed, tally_.spoiled_by), std::pair(u64{1}, 0U));
  }
}

TEST_P(combine_kernels, give_the_bytes_of_the_scalar_twin) {
  std::vector<combine_term> const terms{{},
                                        {{}, {thinning::at_random, 1U << 30, 0, {7, 9}}, 0.7},
                                        {{}, {thinning::by_magnitude, 0x3F000000, 3000}, -1.1},
                                        {{}, {}, 0.2}};
  for (unsigned round = 0; round < 12; ++round) {
    dtype const type = std::array{dtype::bf16, dtype::f16, dtype::f32}.at(round % 3);
    combine_rule const rule{round >= 3, round >= 6, round >= 9, 1.3, 0.9};
    std::vector<tile_data> tiles;
    for (unsigned i = 0; i < terms.size(); ++i) tiles.push_back(sample_tile(type, 5003, 4 * round + i));
    std::string const found = combine_on(*lane_, rule, tiles, terms, type).bytes;
    // An infinity that all share sends the CPU's tile to the scalar code.
    for (tile_data& tile : tiles) tile.bytes += reference::encode(type, {reference::inf});
    EXPECT_TRUE(combine_on(*portable_, rule, tiles, terms, type).bytes.starts_with(found)) << round;
  }
}

TEST_P(combine_kernels, survey_in_one_order_of_addition) {
  for (u32 const count : {1U, 255U, 257U, 5003U}) {
    tile_data const a = sample_tile(dtype::f32, count, 1);
    tile_data const b = sample_tile(count == 257 ? dtype::f64 : dtype::bf16, count, 2);
    std::vector<double> const x = a.values();
    std::vector<double> const y = b.values();
    std::array<double, 4> expected{};
    for (u32 start = 0; start < 256; ++start) {
      std::array<double, 4> own{};
      for (u32 i = start; i < count; i += 256)
        own = {own[0] + x[i] * x[i], own[1] + y[i] * y[i], own[2] + x[i] * y[i], own[3] + std::abs(y[i] - x[i])};
      for (std::size_t k = 0; k < own.size(); ++k) expected.at(k) += own.at(k);
    }
    EXPECT_THAT(run({.kind = kernel::survey}, a, b).partials[0].survey.sums,
                ElementsAre(expected[0], expected[1], expected[2]));
    EXPECT_THAT(run({.kind = kernel::survey, .filter = {thinning::at_random}}, a, b).partials[0].survey.sums,
                ElementsAre(expected[3], 0, 0));
  }
}

TEST_P(combine_kernels, count_differences_and_their_ties) {
  tile_data const a = sample_tile(dtype::bf16, 5003, 1);
  tile_data const b = sample_tile(dtype::f8_e4m3, 5003, 2);
  std::vector<double> const x = a.values();
  std::vector<double> const y = b.values();
  auto const bits_at = [&](u32 i) { return std::bit_cast<u32>(static_cast<float>(y[i] - x[i])); };
  u32 const cut = bits_at(5002) & 0x7FFFFFFF;
  std::map<u32, u64> digits;
  std::array<u16, 32> ties{};
  for (u32 i = 0; i < a.count(); ++i) {
    ++digits[bits_at(i) >> 16];
    if ((bits_at(i) & 0x7FFFFFFF) == cut) ++ties.at(i / 2048);
  }
  std::map<u32, u64> found;
  for (auto const& [bin, count] :
       run({.kind = kernel::histogram, .of_difference = true, .digits = {.shift = 16}}, a, b).bins)
    found[bin] = count;
  EXPECT_TRUE(found == digits);
  EXPECT_THAT(run({.kind = kernel::survey, .filter = {thinning::by_magnitude, cut}}, a, b).partials[0].ties.counts,
              testing::ElementsAreArray(ties));
}

}  // namespace
}  // namespace gpudiff::kernels
