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
