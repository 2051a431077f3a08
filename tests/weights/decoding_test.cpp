#include <bit>
#include <cstring>

#include "core/text.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "tests/support/packed_fixtures.hpp"

namespace gpudiff {
namespace {

/// Emulated CUDA has tests/emulated/packed_test.cpp. "cuda" is here so that a real GPU runs these too.
class decoding : public packed_workspace, public testing::WithParamInterface<std::string> {
 protected:
  /// `members` is the job's JSON without its braces. NAME stands for the fixture.
  [[nodiscard]] value run_on(std::string const& fixture, std::string const& members) const {
    return run(formatted(R"({{"device": "{}", {}}})", GetParam(), replace_all(members, "NAME", fixture)));
  }
};

std::vector<std::string> decoding_devices() {
  if (kernels::find_cuda_devices().devices > 0) return {"cpu", "cuda"};
  return {"cpu"};
}
INSTANTIATE_TEST_SUITE_P(weights, decoding, testing::ValuesIn(decoding_devices()),
                         [](auto const& device) { return device.param; });

TEST_P(decoding, cast_writes_the_librarys_weights_and_no_used_scale) {
  for_each_fixture([&](std::string const& fixture) {
    value const report =
        run_on(fixture, R"("op": "cast", "inputs": "NAME/model", "dtype": "f32", "output": "NAME.safetensors")");
    EXPECT_THAT(report["warnings"].texts(), IsEmpty());
    expect_decoded(fixture, fixture + ".safetensors");
  });
}

TEST_P(decoding, every_fp8_code_takes_any_scale_in_groups_of_any_width) {
  std::vector<double> const factors{1, -0.375, 0, 0x1p-140, 0x1p125, HUGE_VAL, NAN};
  for (std::uint64_t const width : {16U, 24U, 48U, 128U}) {
    constexpr std::uint64_t rows = 700;
    test_tensor codes = sample_tensor("w.weight", dtype::f8_e4m3, {rows, 3 * width}, 1);
    for (std::size_t i = 0; i < codes.bytes.size(); ++i) codes.bytes[i] = static_cast<char>(i + i / 256);
    std::vector<double> scales(3 * rows);
    for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = factors[i % factors.size()];
    shell("mkdir -p in");
    write("in/config.json",
          formatted(R"({{"quantization_config": {{"quant_method": "fp8", "weight_block_size": [1, {}]}}}})", width));
    save("in/model.safetensors",
         {codes, {"w.weight_scale", dtype::f32, {rows, 3}, reference::encode(dtype::f32, scales)}});

    std::vector<double> const levels = codes.values();
    std::vector<std::uint32_t> expected(levels.size());
    for (std::size_t i = 0; i < levels.size(); ++i) {
      float const product = static_cast<float>(levels[i]) * static_cast<float>(scales[i / width]);
      expected[i] = std::isnan(product) ? 0x7FC00000 : std::bit_cast<std::uint32_t>(product);
    }
    std::string const name = formatted("width{}", width);
    (void)run_on(name, R"("op": "cast", "inputs": "in", "dtype": "f32", "output": "NAME.safetensors")");
    test_tensor const written = by_name(name + ".safetensors").at("w.weight");
    ASSERT_EQ(written.bytes.size(), sizeof(float) * expected.size());
    EXPECT_EQ(std::memcmp(written.bytes.data(), expected.data(), written.bytes.size()), 0) << name;
  }
}

TEST_P(decoding, diff_pairs_every_weight_whichever_side_is_packed) {
  for_each_fixture([&](std::string const& fixture) {
    expect_all_paired(fixture,
                      run_on(fixture, R"("op": "diff", "inputs": ["NAME/expected.safetensors", "NAME/model"])"));
    expect_all_paired(fixture,
                      run_on(fixture, R"("op": "diff", "inputs": ["NAME/model", "NAME/expected.safetensors"])"));
    value const both = run_on(fixture, R"("op": "diff", "inputs": ["NAME/model", "NAME/model"], "check": true)");
    expect_all_paired(fixture, both);
    EXPECT_TRUE(both["identical"].is_true());
  });
}

TEST_P(decoding, stats_measures_decoded_weights_on_request) {
  for_each_fixture([&](std::string const& fixture) {
    value const report = run_on(fixture, R"("op": "stats", "inputs": "NAME/model", "decode": true)");
    EXPECT_THAT(report["warnings"].texts(), IsEmpty());
    expect_figures(fixture, report);
  });
}

}  // namespace
}  // namespace gpudiff
