#include <cstring>
#include <map>

#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(rows_kernel);

struct expected_rows {
  std::map<u64, row_sums> rows;
  rows_partial tile{};

  expected_rows(segment const& work, std::vector<double> const& a, std::vector<double> const& b) {
    for (u32 i = 0; i < a.size(); ++i) {
      row_sums& row = rows[(work.first_element + i) / work.row_length];
      if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
        row.has_changed = row.has_non_finite = 1;
        ++tile.changed;
        ++tile.non_finite;
        continue;
      }
      double const distance = std::abs(b[i] - a[i]);
      row.dd += distance * distance;
      row.aa += a[i] * a[i];
      row.bb += b[i] * b[i];
      if (distance > work.allowed.absolute + work.allowed.relative * std::abs(a[i])) {
        row.has_changed = 1;
        ++tile.changed;
      }
      if (distance > tile.peak) std::tie(tile.peak, tile.peak_position) = std::pair{distance, i};
    }
  }

  void expect_in(batch const& done) const {
    segment const& work = done.segments[0];
    auto const bytes = done.output.subspan(work.out.offset, work.out.bytes(work.output_count()));
    ASSERT_EQ(bytes.size(), rows.size() * sizeof(row_sums));
    std::vector<row_sums> found(rows.size());
    std::memcpy(found.data(), bytes.data(), bytes.size());
    for (auto const& [number, row] : rows) {
      row_sums const& own = found[number - rows.begin()->first];
      ASSERT_NEAR(own.dd, row.dd, 1e-12 * row.dd) << number;
      ASSERT_NEAR(own.aa, row.aa, 1e-12 * row.aa) << number;
      ASSERT_NEAR(own.bb, row.bb, 1e-12 * row.bb) << number;
      ASSERT_EQ(std::pair(own.has_changed, own.has_non_finite), std::pair(row.has_changed, row.has_non_finite));
    }
    auto const fields = [](rows_partial const& x) {
      return std::tuple{x.peak, x.peak_position, x.changed, x.non_finite};
    };
    EXPECT_EQ(fields(done.partials[0].rows), fields(tile));
  }
};

TEST_P(rows_kernel, sums_each_row_wherever_rows_and_tiles_end) {
  std::vector<double> spoiled = reference::bell(4203, 3);
  spoiled[5] = reference::nan;
  spoiled[2050] = reference::inf;
  tile_data const plain = tile_of(dtype::bf16, reference::bell(4203, 1));
  for (tile_data const& other : {tile_of(dtype::bf16, reference::bell(4203, 2)), tile_of(dtype::f16, spoiled),
                                 tile_of(dtype::f32, reference::bell(4203, 4))}) {
    for (u64 const length : {1, 7, 8, 33, 576, 2048, 100000}) {
      for (u64 const first : {u64{0}, u64{5} << 32}) {
        segment const work{.kind = kernel::rows,
                           .first_element = first,
                           .row_length = length,
                           .allowed = first == 0 ? tolerance{} : tolerance{0.05, 2}};
        SCOPED_TRACE(testing::Message() << name_of(other.type) << " " << length << " " << first);
        expected_rows{work, other.values(), plain.values()}.expect_in(run(work, other, plain, dtype::f32));
      }
    }
  }
}

TEST_P(rows_kernel, takes_the_first_of_equal_peaks_and_keeps_tiny_values) {
  std::vector<double> b(3000, 1e-30);
  b[1203] = b[1204] = b[2999] = 3e-30;
  tile_data const before = tile_of(dtype::f32, std::vector<double>(3000, 1e-30));
  tile_data const after = tile_of(dtype::f32, b);
  segment const work{.kind = kernel::rows, .row_length = 301};
  expected_rows const expected{work, before.values(), after.values()};
  ASSERT_EQ(expected.tile.peak_position, 1203U);
  expected.expect_in(run(work, before, after, dtype::f32));
}

}  // namespace
}  // namespace gpudiff::kernels
