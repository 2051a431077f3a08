#include <zlib.h>

#include "engine/engine.hpp"
#include "engine/measures/difference.hpp"
#include "engine/measures/digest.hpp"
#include "engine/measures/histogram.hpp"
#include "engine/measures/moments.hpp"
#include "engine/measures/output.hpp"
#include "engine/measures/statistics.hpp"
#include "engine/scan/transfers.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

constexpr std::size_t tile = kernels::tile_elements;

/// Bytes in memory that claim an access pattern and count how often they are opened.
class counting_source final : public source {
 public:
  counting_source(std::string bytes, access kind) : inner_{in_memory(std::move(bytes))}, kind_{kind} {}
  [[nodiscard]] access pattern() const override { return kind_; }
  [[nodiscard]] std::string origin() const override { return "counting"; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    ++opened;
    return inner_.open(offset, bytes);
  }

  mutable std::atomic<int> opened = 0;

 private:
  location inner_;
  access kind_;
};

tensor tensor_of(dtype type, std::vector<double> const& values) {
  return {{"t", type, {values.size()}}, in_memory(reference::encode(type, values))};
}

std::vector<double> values_of(tensor const& entry) {
  return reference::decode(entry.type, entry.where.read(0, entry.bytes()));
}

/// On the CPU, and on CUDA if this binary has a device.
class scanning : public workspace, public testing::WithParamInterface<std::string> {
 protected:
  engine make_engine(unsigned threads) { return {devices_, parse_device(GetParam()).value(), threads, watcher_}; }

  void scan(measure& wanted, unsigned threads) { make_engine(threads).scan({{scan_item{}.add(wanted)}}); }

  void expect_statistics(std::vector<tensor> const& tensors) {
    std::vector<tensor const*> pointers;
    pointers.reserve(tensors.size());
    for (tensor const& entry : tensors) pointers.push_back(&entry);
    engine runner = make_engine(3);
    std::vector<statistics> const results = measure_statistics(runner, pointers);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      SCOPED_TRACE(formatted("{}: {} x {}", i, name_of(tensors[i].type), tensors[i].count()));
      reference::summary const expected{values_of(tensors[i])};
      statistics const& found = results[i];
      if (expected.sorted.empty()) {
        EXPECT_TRUE(std::isnan(found.median) && found.nan + found.inf == tensors[i].count());
        continue;
      }
      EXPECT_EQ(
          std::tuple(found.nan, found.inf, found.zeros, found.min, found.max),
          std::tuple(expected.nan, expected.inf, expected.zeros, expected.sorted.front(), expected.sorted.back()));
      EXPECT_DOUBLE_EQ(found.lower_quartile, expected.quantile(0.25));
      EXPECT_DOUBLE_EQ(found.median, expected.quantile(0.5));
      EXPECT_DOUBLE_EQ(found.upper_quartile, expected.quantile(0.75));
      EXPECT_NEAR(found.mean, expected.mean, 1e-12 * std::max(-found.min, found.max));
      EXPECT_CLOSE(found.variance, expected.variance);
      EXPECT_THAT(found.skewness, testing::NanSensitiveDoubleNear(expected.skewness, 1e-9));
      EXPECT_THAT(found.kurtosis, testing::NanSensitiveDoubleNear(expected.kurtosis, 1e-9));
    }
  }

  device_set devices_;
  activity watcher_;
};

std::vector<std::string> device_names() {
  return kernels::find_cuda_devices().devices > 0 ? std::vector<std::string>{"cpu", "cuda"}
                                                  : std::vector<std::string>{"cpu"};
}
INSTANTIATE_TEST_SUITE_P(engine, scanning, testing::ValuesIn(device_names()),
                         [](auto const& name) { return name.param; });

TEST_P(scanning, statistics_of_every_width_small_and_large) {
  std::vector<tensor> tensors;
  for (dtype const type : {dtype::f8_e4m3, dtype::i8, dtype::u8, dtype::bf16, dtype::f16, dtype::i16, dtype::f32,
                           dtype::i32, dtype::u32, dtype::f64, dtype::i64}) {
    for (std::size_t const count : {1, 2, 3, 6, 4096, 4097}) {
      tensors.push_back(
          {{"t", type, {count}}, in_memory(reference::sample(type, count, static_cast<unsigned>(tensors.size())))});
    }
  }
  expect_statistics(tensors);
}

TEST_P(scanning, statistics_over_many_tiles_and_awkward_values) {
  std::vector<double> drifting = reference::bell(5 * tile + 3, 1, 1, 1e-4);
  for (std::size_t i = 0; i < drifting.size(); ++i) drifting[i] += 1e-9 * static_cast<double>(i);
  std::vector<double> damaged = reference::bell(2 * tile + 2, 2, -3, 1);
  std::fill_n(damaged.begin(), tile + 5, reference::nan);
  damaged.back() = -reference::inf;
  std::vector<double> sparse = reference::bell(9000, 3);
  for (std::size_t i = 0; i < 6000; ++i) sparse[i] = i % 2 == 0 ? 0.0 : -0.0;
  for (std::vector<double> const& small :
       {std::vector<double>{3, reference::nan, -1, -reference::inf, 2, -7}, {-4, -1, -2, -3}, {reference::inf}})
    expect_statistics({tensor_of(dtype::bf16, small), tensor_of(dtype::f32, small)});
  expect_statistics({tensor_of(dtype::f32, drifting), tensor_of(dtype::f32, damaged), tensor_of(dtype::f64, damaged),
                     tensor_of(dtype::bf16, damaged), tensor_of(dtype::f32, sparse),
                     tensor_of(dtype::f32, std::vector<double>(9000, 0.25))});
}

TEST_P(scanning, walks_k_tensors_together_with_the_same_bits_on_any_thread_count) {
  std::vector<tensor> run;
  for (unsigned step = 0; step < 4; ++step) run.push_back(tensor_of(dtype::f32, reference::bell(3 * tile + 11, step)));
  auto const figures_on = [&](unsigned threads) {
    std::deque<std::tuple<difference_measure, moments_measure, digest_measure>> steps;
    scan_item item;
    for (std::size_t i = 0; i < 3; ++i) {
      auto& [distance, sums, digest] = steps.emplace_back(difference_measure{run[i], run[i + 1]}, run[i], run[i]);
      item.add(distance).add(sums).add(digest);
    }
    engine runner = make_engine(threads);
    runner.scan({{item}});
    EXPECT_EQ(runner.bytes_read(), 4 * run[0].bytes());
    std::vector<std::tuple<double, long double, hash128>> figures;
    figures.reserve(steps.size());
    for (auto const& [distance, sums, digest] : steps)
      figures.emplace_back(distance.found.sums.sum_dd, sums.found.m4, digest.found);
    return figures;
  };
  auto const alone = figures_on(1);
  EXPECT_EQ(figures_on(7), alone);
  for (std::size_t i = 0; i < 3; ++i)
    EXPECT_CLOSE(std::get<0>(alone[i]), reference::distance(values_of(run[i]), values_of(run[i + 1])).dd);
}

TEST_P(scanning, opens_a_sequential_source_once_and_splits_a_strided_one) {
  std::string const bytes = reference::raw_bytes(std::vector<float>(20 * tile, 2));
  for (access const kind : {access::sequential, access::gather}) {
    auto const data = std::make_shared<counting_source>(bytes, kind);
    tensor const entry{{"t", dtype::f32, {20 * tile}}, {data}};
    moments_measure sums{entry};
    scan(sums, 4);
    EXPECT_EQ(sums.found.finite, 20 * tile);
    EXPECT_EQ(data->opened == 1, kind == access::sequential);
  }
}

/// Each tile's frame is its tensor's name and its number.
class labelling_measure final : public measure {
 public:
  labelling_measure(tensor const& input, frame_sink const& sink) : measure{input}, sink_{sink} {}

  // With a kernel, so that a GPU's two batches take part.
  [[nodiscard]] tile_request request() const override { return {kernels::segment{}}; }
  void take(finished_tile const& done, tile_result& /*result*/) override {
    done.writes.frames_for(sink_) += formatted("{}.{};", inputs()[0]->name, done.first_element / tile);
  }

 private:
  frame_sink const& sink_;
};

TEST_P(scanning, appends_frames_of_unknown_size_in_order) {
  tensor const large{{"large", dtype::u8, {40 * tile}}, in_memory(std::string(40 * tile, 'x'))};
  tensor const small = tensor_of(dtype::u8, {1});
  std::string written;
  frame_sink const sink = [&](std::string_view bytes) { written += bytes; };
  std::vector<labelling_measure> labels{{small, sink}, {large, sink}, {small, sink}};
  scan_plan plan = plan_of(labels);
  plan.is_ordered = true;
  make_engine(5).scan(plan);
  std::string expected = "t.0;";
  for (int i = 0; i < 40; ++i) expected += formatted("large.{};", i);
  EXPECT_EQ(written, expected + "t.0;");
}

TEST_P(scanning, checksums_an_output_across_threads) {
  std::vector<double> const values = reference::bell(6 * tile + 1, 1);
  tensor const entry = tensor_of(dtype::f64, values);
  std::string const expected = reference::encode(dtype::f32, values);
  output_tensor const narrowed{{"t", dtype::f32, entry.dims}, {&entry}};
  output_measure found{narrowed};
  found.checksum = 0;
  scan(found, 3);
  EXPECT_EQ(found.checksum, crc32_z(0, reinterpret_cast<Bytef const*>(expected.data()), expected.size()));
}

TEST_P(scanning, a_failed_read_names_the_tensor_and_spoils_no_later_scan) {
  tensor const cut{{"cut", dtype::u8, {64 * tile}}, in_memory(std::string(41 * tile, 'x'))};
  histogram_measure counts{cut, {}};
  EXPECT_THAT(error_of([&] { scan(counts, 1); }), HasSubstr("tensor 'cut'"));
  expect_statistics({tensor_of(dtype::u8, std::vector<double>(5000, 3))});
}

TEST_P(scanning, stops_when_asked) {
  tensor const entry = tensor_of(dtype::f32, {1});
  watcher_.stop_requested = true;
  EXPECT_EQ(error_of([&] { make_engine(2).scan({.items = {scan_item{}.add_input(entry)}}); }), "interrupted");
}

}  // namespace
}  // namespace gpudiff
