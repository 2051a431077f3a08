#include <map>

#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(counting_kernels);

using counts = std::map<u32, u64>;

void add_bins(counts& total, batch const& done, std::size_t index) {
  for (u32 i = done.partials[index].bins.begin; i < done.partials[index].bins.end; ++i)
    total[done.bins[i].bin] += done.bins[i].count;
}

counts bins_of(batch const& done) {
  counts total;
  add_bins(total, done, 0);
  return total;
}

TEST_P(counting_kernels, histogram_counts_the_top_digit) {
  std::vector<tile_data> tiles{every_pattern(dtype::f16),
                               tile_of(dtype::bf16, std::vector<double>(tile_elements, 1.0))};
  constexpr std::array types{dtype::bf16, dtype::f16, dtype::i8, dtype::f32, dtype::f64};
  for (unsigned i = 0; i < 2 * edge_counts.size(); ++i)
    tiles.push_back(sample_tile(types.at(i % 5), edge_counts.at(i % edge_counts.size()), i));
  for (tile_data const& tile : tiles) {
    u32 const shift = std::max(16U, 8 * traits_of(tile.type).block_bytes) - 16;
    counts expected;
    for (u64 const pattern : reference::patterns_of(tile.type, tile.bytes))
      ++expected[static_cast<u32>(pattern >> shift)];
    EXPECT_TRUE(bins_of(run({.kind = kernel::histogram, .digits = {.shift = shift}}, tile)) == expected)
        << name_of(tile.type) << " x " << tile.count();
  }
}

TEST_P(counting_kernels, histogram_counts_a_lower_digit_under_each_prefix) {
  for (dtype const type : {dtype::f32, dtype::f64}) {
    tile_data const tile = tile_of(type, reference::bell(5003, 1, 1, 0.1));
    std::vector<u64> const patterns = reference::patterns_of(type, tile.bytes);
    digit_query query{.shift = 8 * traits_of(type).block_bytes - 32};
    counts expected;
    for (std::size_t next = patterns.size() - 1; query.prefix_count < max_prefixes; --next) {
      u64 const prefix = patterns[next] >> query.shift >> 16;
      if (std::count(query.prefixes, query.prefixes + query.prefix_count, prefix) != 0) continue;
      for (u64 const pattern : patterns) {
        if (pattern >> query.shift >> 16 == prefix)
          ++expected[query.prefix_count * 65536 + (pattern >> query.shift) % 65536];
      }
      query.prefixes[query.prefix_count++] = prefix;
      EXPECT_TRUE(bins_of(run({.kind = kernel::histogram, .digits = query}, tile)) == expected) << query.prefix_count;
    }
  }
}

TEST_P(counting_kernels, histogram_counts_a_tile_that_is_all_under_one_prefix) {
  std::vector<u32> patterns(9000);
  counts expected;
  for (u32 i = 0; i < patterns.size(); ++i) {
    patterns[i] = 0xBC230000 + 7 * i;
    expected[65536 + 7 * i] = 1;
  }
  digit_query const query{.prefix_count = 2, .prefixes = {0x3C23, 0xBC23}};
  EXPECT_TRUE(bins_of(run({.kind = kernel::histogram, .digits = query},
                          {dtype::f32, reference::raw_bytes<u32>(patterns)})) == expected);
}

// The CPU does the two in one loop.
TEST_P(counting_kernels, moments_and_top_digits_side_by_side_are_as_each_alone) {
  for (unsigned i = 0; i < 3 * edge_counts.size(); ++i) {
    std::vector<double> values = reference::bell(edge_counts.at(i / 3), i, i % 3 == 1 ? 100 : 0);
    if (i % 3 == 2) values[0] = reference::nan;
    tile_data const tile = tile_of(dtype::f32, values);
    counts expected;
    for (u64 const pattern : reference::patterns_of(tile.type, tile.bytes)) ++expected[static_cast<u32>(pattern >> 16)];
    moments_partial const alone = run({.kind = kernel::moments}, tile).partials[0].moments;

    batch& target = lane_->acquire(0, 0, 0);
    operand const a = place(target, tile);
    target.segments.push_back({.kind = kernel::moments, .count = tile.count(), .a = a});
    target.segments.push_back({.kind = kernel::histogram, .count = tile.count(), .a = a, .digits = {.shift = 16}});
    lane_->submit(0);
    batch const& done = lane_->receive(0);
    counts found;
    add_bins(found, done, 1);
    EXPECT_TRUE(found == expected) << i;
    using words = std::array<u64, sizeof alone / sizeof(u64)>;
    EXPECT_EQ(same_bits<words>(done.partials[0].moments), same_bits<words>(alone)) << i;
  }
}

TEST_P(counting_kernels, histogram_runs_cross_batches_and_stay_apart) {
  std::array<counts, 2> runs;
  for (int round = 0; round < 2; ++round) {
    batch& target = lane_->acquire(0, 0, 0);
    target.segments.push_back({.kind = kernel::histogram,
                               .ends_run = round == 1,
                               .count = 2,
                               .a = place(target, tile_of(dtype::u8, {7, 9}))});
    target.segments.push_back(
        {.kind = kernel::histogram, .ends_run = round == 1, .count = 1, .a = place(target, tile_of(dtype::u8, {7}))});
    lane_->submit(0);
    batch const& done = lane_->receive(0);
    add_bins(runs[0], done, 0);
    add_bins(runs.at(round), done, 1);
  }
  EXPECT_EQ(runs[0], (counts{{7, 3}, {9, 2}}));
  EXPECT_EQ(runs[1], (counts{{7, 1}}));
}

TEST_P(counting_kernels, histogram_runs_side_by_side_may_use_every_bin) {
  constexpr u8 runs = 3;
  tile_data const every = every_pattern(dtype::f16);
  batch& target = lane_->acquire(0, (runs + 1) * every.bytes.size(), 0);
  for (u8 run = 0; run < runs; ++run) {
    target.segments.push_back(
        {.kind = kernel::histogram, .ends_run = false, .run = run, .count = every.count(), .a = place(target, every)});
  }
  for (u8 run = 0; run < runs; ++run) {
    tile_data const marker = tile_of(dtype::u16, {7.0 + run});
    target.segments.push_back({.kind = kernel::histogram, .run = run, .count = 1, .a = place(target, marker)});
  }
  lane_->submit(0);
  batch const& done = lane_->receive(0);
  for (u32 run = 0; run < runs; ++run) {
    counts found;
    add_bins(found, done, run);
    add_bins(found, done, runs + run);
    counts expected;
    for (u32 bin = 0; bin < table_bins; ++bin) expected[bin] = bin == 7 + run ? 2 : 1;
    EXPECT_TRUE(found == expected) << run;
  }
}

TEST_P(counting_kernels, sort_orders_bit_patterns) {
  constexpr std::array types{dtype::bf16, dtype::i8, dtype::f32, dtype::i64};
  // Long and short runs of equal patterns, and the lowest and highest patterns.
  std::vector<tile_data> tiles{tile_of(dtype::bf16, std::vector<double>(sort_limit, -2)),
                               tile_of(dtype::bf16, reference::bell(sort_limit, 1, 1, 0.3)),
                               {dtype::u16, std::string(100, '\xFF') + std::string(18, '\0')}};
  for (unsigned i = 0; i < 2 * edge_counts.size(); ++i)
    tiles.push_back(sample_tile(types.at(i % 4), edge_counts.at(i % edge_counts.size()), i));
  for (tile_data const& tile : tiles) {
    std::vector<u64> expected = reference::patterns_of(tile.type, tile.bytes);
    std::sort(expected.begin(), expected.end());
    EXPECT_TRUE(reference::patterns_of(tile.type, output_of(run({.kind = kernel::sort}, tile, {}, tile.type))) ==
                expected)
        << "case " << &tile - tiles.data();
  }
}

}  // namespace
}  // namespace gpudiff::kernels
