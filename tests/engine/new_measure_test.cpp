// A measure for each row, written here alone: nothing else in the engine knows of it.
#include <cmath>

#include "engine/engine.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// The squared distance between each row of two matrices.
class row_distance_measure final : public measure {
 public:
  row_distance_measure(tensor const& a, tensor const& b) : measure{a, &b}, found(a.dims[0]) {}

  [[nodiscard]] tile_request request() const override {
    return {kernels::segment{.kind = kernels::kernel::row_pieces}};
  }

  void take(finished_tile const& tile, tile_result& result) override {
    std::uint64_t const length = tile.work->row_length;
    auto const* const pieces = reinterpret_cast<kernels::piece_sums const*>(tile.output.data());
    auto& rows = result.kept.emplace<std::map<std::uint64_t, double>>();
    for (std::size_t i = 0; i < tile.output.size() / sizeof *pieces; ++i)
      rows[(kernels::piece_at(tile.first_element, length) + i) / kernels::piece_at(length, length)] += pieces[i].dd;
  }

  void fold(tile_result const& tile) override {
    for (auto const& [row, sum] : std::any_cast<std::map<std::uint64_t, double> const&>(tile.kept)) found[row] += sum;
  }

  std::vector<double> found;
};

TEST(new_measure, gives_each_rows_distance_on_every_device_though_rows_straddle_tiles) {
  for (shape const& dims : {shape{300, 1000}, shape{2, 70001}, shape{20000, 7}}) {
    test_tensor const first = sample_tensor("a", dtype::bf16, dims, 1);
    test_tensor const second = sample_tensor("b", dtype::f32, dims, 2);
    std::vector<double> const x = first.values();
    std::vector<double> const y = second.values();
    std::vector<double> expected(dims[0]);
    for (std::size_t i = 0; i < x.size(); ++i) expected[i / dims[1]] += std::pow(y[i] - x[i], 2);

    tensor const a{{"a", first.type, dims}, borrowed(bytes_in(first.bytes))};
    tensor const b{{"b", second.type, dims}, borrowed(bytes_in(second.bytes))};
    device_set devices;
    activity watcher;
    for (auto const device : {device_choice::kind::cpu, device_choice::kind::cuda}) {
      if (device == device_choice::kind::cuda && devices.cuda().devices == 0) continue;
      std::array rows{row_distance_measure{a, b}};
      engine{devices, {device}, 3, watcher}.scan(plan_of(rows));
      for (std::size_t row = 0; row < expected.size(); ++row)
        ASSERT_NEAR(rows[0].found[row], expected[row], 1e-6 * expected[row]) << "row " << row << " of " << dims[1];
    }
  }
}

}  // namespace
}  // namespace gpudiff
