#include "engine/engine.hpp"
#include "engine/measures/moments.hpp"
#include "engine/measures/output.hpp"
#include "engine/scan/worker.hpp"
#include "io/atomic_file.hpp"
#include "tests/emulation/settings.hpp"
#include "tests/emulation/timeline.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using pipeline = workspace;

/// Endless bytes, each of which tells the top of its own offset. It notes every read on the timeline.
class telltale_source final : public source {
 public:
  [[nodiscard]] std::string origin() const override { return "telltale"; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [](std::uint64_t at, byte_span out) {
      long const begin = emulation::tick();
      std::fill(out.begin(), out.end(), static_cast<std::byte>(at >> 28));
      emulation::note("read", nullptr, begin);
    });
  }
};

TEST_F(pipeline, the_timeline_shows_reading_copying_and_computing_overlap) {
  if (emulation::current_settings().seed != 0) GTEST_SKIP() << "with random delays, work may end before the next read";
  tensor const entry{{"t", dtype::f64, {4 * kernels::tile_elements}}, {std::make_shared<telltale_source>()}};
  device_set devices;
  activity watcher;
  engine runner{devices, {device_choice::kind::cuda}, 1, watcher};
  emulation::start_timeline();
  std::array sums{moments_measure{entry}};
  runner.scan(plan_of(sums));
  std::vector<emulation::interval> const timeline = emulation::stop_timeline();

  auto const beside_a_kernel = [&](char const* what) {
    return std::count_if(timeline.begin(), timeline.end(), [&](emulation::interval const& one) {
      return one.what == what && std::any_of(timeline.begin(), timeline.end(), [&](emulation::interval const& other) {
               return other.what == "kernel" && other.stream != one.stream && other.overlaps(one);
             });
    });
  };
  // Of four batches, all but the first are read and uploaded while the other slot's kernel is in flight.
  EXPECT_EQ(beside_a_kernel("read"), 3);
  EXPECT_GE(beside_a_kernel("upload"), 3);
}

TEST_F(pipeline, the_end_of_a_tensor_of_over_2_to_the_32_elements_lands_in_its_place) {
  constexpr std::uint64_t count = (5ULL << 30) + 3;
  tensor const entry{{"t", dtype::u8, {count}}, {std::make_shared<telltale_source>()}};
  atomic_file sink{path("sparse")};
  output_tensor const halves{{"t", dtype::f16, {count}}, {&entry}};
  std::array outputs{output_measure{halves}};
  outputs[0].sink = &sink;
  scan_plan const plan = plan_of(outputs);
  schedule chunks{plan, 1 << 30};
  // Leaves the last three elements to the device.
  for (std::uint64_t dealt = 0; dealt < tiles_of(plan.items[0]) - 1;)
    dealt = chunks.next().value().ranges.back().end_tile;
  tile_fold results{plan};
  activity watcher;
  std::atomic<std::uint64_t> bytes_read = 0;
  read_ahead fetcher{plan, 1 << 30, 1};
  work_on_scan({plan, chunks, fetcher, results, watcher, bytes_read}, *kernels::open_cuda_backend(0)->open_lane());
  sink.commit();
  EXPECT_EQ(shell("stat -c %s sparse; tail -c 6 sparse").out,
            formatted("{}\n{}", 2 * count, reference::encode(dtype::f16, {20, 20, 20})));
}

}  // namespace
}  // namespace gpudiff
