#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

using reference::inf;
using reference::nan;
using testing::ElementsAre;

ON_EVERY_BACKEND(transform_kernel);

constexpr segment cast{.kind = kernel::transform, .op = transform_op::cast};
constexpr segment subtract{.kind = kernel::transform, .op = transform_op::subtract};
constexpr std::array narrow_floats{dtype::f16,     dtype::bf16,        dtype::f8_e4m3,
                                   dtype::f8_e5m2, dtype::f8_e4m3fnuz, dtype::f8_e5m2fnuz};

/// Drops the sign of NaN, which the kernels do not keep.
std::string canonical(dtype type, std::vector<double> values) {
  for (double& x : values) x = std::isnan(x) ? nan : x;
  return reference::encode(type, values);
}

TEST_P(transform_kernel, widens_every_narrow_pattern) {
  for (dtype const type : narrow_floats) {
    tile_data const all = every_pattern(type);
    EXPECT_TRUE(output_of(run(cast, all, {}, dtype::f32)) == canonical(dtype::f32, all.values())) << name_of(type);
  }
}

TEST_P(transform_kernel, converts_every_16_bit_pattern) {
  for (auto const& [from, to] : {std::pair{dtype::f16, dtype::bf16},
                                 {dtype::bf16, dtype::f16},
                                 {dtype::f16, dtype::f8_e4m3},
                                 {dtype::bf16, dtype::f8_e5m2}}) {
    tile_data const all = every_pattern(from);
    EXPECT_TRUE(output_of(run(cast, all, {}, to)) == canonical(to, all.values()))
        << name_of(from) << " to " << name_of(to);
    // Without NaN or overflow in the tile, the vector path takes it.
    std::vector<double> fitting = all.values();
    std::erase_if(fitting, [](double x) { return !(std::abs(x) <= 448); });
    EXPECT_TRUE(output_of(run(cast, tile_of(from, fitting), {}, to)) == canonical(to, fitting));
  }
}

TEST_P(transform_kernel, rounds_ties_to_even_between_all_neighbours) {
  for (dtype const type : narrow_floats) {
    reference::float_format const format = reference::format_of(type);
    for (float const towards : {0.0F, std::numeric_limits<float>::infinity()}) {
      std::vector<double> values;
      std::string expected;
      for (u32 code = 0; code < format.largest(); ++code) {
        auto const tie = static_cast<float>((format.size_of(code) + format.size_of(code + 1)) / 2);
        values.insert(values.end(), {tie, std::nextafter(tie, towards)});
        for (u32 const rounded : {code + code % 2, towards == 0 ? code : code + 1}) {
          expected.append(reinterpret_cast<char const*>(&rounded), traits_of(type).block_bytes);
        }
      }
      EXPECT_TRUE(output_of(run(cast, tile_of(dtype::f32, values), {}, type)) == expected) << name_of(type);
    }
  }
}

TEST_P(transform_kernel, counts_overflow_and_underflow) {
  std::vector<double> values(64, 1.0);
  values[3] = 65519.99;
  values[5] = 0x1p-25;
  values[6] = 0x1.01p-25;
  values[7] = -1e-30;
  values[8] = 0;
  loss_partial loss = run(cast, tile_of(dtype::f32, values), {}, dtype::f16).partials[0].loss;
  EXPECT_EQ(loss.overflowed, 0);
  EXPECT_EQ(loss.underflowed, 2);
  values[10] = 65520;
  values[11] = inf;
  values[12] = nan;
  loss = run(cast, tile_of(dtype::f32, values), {}, dtype::f16).partials[0].loss;
  EXPECT_EQ(loss.overflowed, 1);
  EXPECT_EQ(loss.underflowed, 2);
  loss = run(cast, tile_of(dtype::f64, {1e300, 1e-300, 1}), {}, dtype::f32).partials[0].loss;
  EXPECT_EQ(loss.overflowed, 1);
  EXPECT_EQ(loss.underflowed, 1);
}

TEST_P(transform_kernel, saturates_e4m3_and_counts_it) {
  batch const& done = run(cast, tile_of(dtype::f32, {448, 464, 465, -inf}), {}, dtype::f8_e4m3);
  EXPECT_EQ(output_of(done), "\x7E\x7E\x7E\xFE");
  EXPECT_EQ(done.partials[0].loss.overflowed, 2);
}

TEST_P(transform_kernel, narrows_f64_through_f32) {
  // Just above a tie of F16, by less than F32 can hold.
  EXPECT_THAT(
      reference::decode(dtype::f16, output_of(run(cast, tile_of(dtype::f64, {1 + 0x1p-11 + 0x1p-40}), {}, dtype::f16))),
      ElementsAre(1.0));
}

TEST_P(transform_kernel, rounds_and_saturates_integers) {
  batch const& done = run(cast, tile_of(dtype::f32, {40.99999, -2.5, 300, -300, nan}), {}, dtype::i8);
  EXPECT_THAT(reference::decode(dtype::i8, output_of(done)), ElementsAre(41, -2, 127, -128, 0));
  EXPECT_EQ(done.partials[0].loss.overflowed, 3);
  std::string const large = reference::raw_bytes<i64>({(i64{1} << 53) + 1, std::numeric_limits<i64>::max()});
  EXPECT_EQ(output_of(run(cast, {dtype::u64, large}, {}, dtype::i64)), large);
}

TEST_P(transform_kernel, subtracts_in_f32) {
  constexpr std::array inputs{dtype::f32, dtype::bf16, dtype::f16, dtype::f64, dtype::f8_e4m3};
  constexpr std::array outputs{dtype::f32, dtype::bf16, dtype::f16};
  for (unsigned i = 0; i < inputs.size() * inputs.size() * outputs.size(); ++i) {
    u32 const count = edge_counts.at(i % edge_counts.size());
    tile_data const a = sample_tile(inputs.at(i % 5), count, i);
    tile_data const b = sample_tile(inputs.at(i / 5 % 5), count, i + 1000);
    std::vector<double> expected = b.values();
    std::vector<double> const base = a.values();
    for (u32 k = 0; k < count; ++k) expected[k] = static_cast<float>(expected[k]) - static_cast<float>(base[k]);
    dtype const out = outputs.at(i / 25);
    EXPECT_TRUE(output_of(run(subtract, a, b, out)) == reference::encode(out, expected)) << "case " << i;
  }
}

TEST_P(transform_kernel, adds_a_scaled_delta_without_fusing) {
  tile_data const base = sample_tile(dtype::bf16, 2049, 1);
  tile_data const step = sample_tile(dtype::f32, 2049, 2);
  std::vector<double> expected = step.values();
  std::vector<double> const start = base.values();
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = static_cast<float>(start[i]) + 0.3F * static_cast<float>(expected[i]);
  EXPECT_TRUE(output_of(run({.kind = kernel::transform, .op = transform_op::add, .scale = 0.3}, base, step,
                            dtype::f32)) == reference::encode(dtype::f32, expected));
}

TEST_P(transform_kernel, makes_one_nan_and_sees_overflow_in_a_difference) {
  batch const& done =
      run(subtract, tile_of(dtype::f32, {inf, -nan, -3e38, 1}), tile_of(dtype::f32, {inf, 1, 3e38, inf}), dtype::f32);
  EXPECT_THAT(reference::patterns_of(dtype::f32, output_of(done)),
              ElementsAre(0x7FC00000, 0x7FC00000, 0x7F800000, 0x7F800000));
  EXPECT_EQ(done.partials[0].loss.overflowed, 1);
}

TEST_P(transform_kernel, decodes_f4_and_e8m0) {
  EXPECT_THAT(reference::decode(dtype::f64, output_of(run(cast, {dtype::f4, "\x10\x32\x54\x76\xF9"}))),
              ElementsAre(0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -6));
  EXPECT_THAT(reference::decode(dtype::f64, output_of(run(cast, {dtype::f8_e8m0, {"\x00\x7F\xFE\xFF", 4}}))),
              ElementsAre(0x1p-127, 1, 0x1p127, testing::IsNan()));
}

}  // namespace
}  // namespace gpudiff::kernels
