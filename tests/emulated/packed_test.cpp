#include "tests/support/packed_fixtures.hpp"

namespace gpudiff {
namespace {

/// The real command line decodes packed weights with the real .cu files on the emulation.
class emulated_packed : public packed_workspace {
 protected:
  [[nodiscard]] value on_cuda(std::string const& arguments) const {
    command_result const done = shell("gpudiff_emulated " + arguments + " --json --device cuda -v");
    EXPECT_EQ(done.exit_status, 0) << done.err;
    EXPECT_THAT(done.err, HasSubstr("on cuda:0"));
    return parse_json(done.out);
  }
};

TEST_F(emulated_packed, cast_writes_the_librarys_weights_and_the_bytes_that_the_cpu_writes) {
  for_each_fixture([&](std::string const& fixture) {
    static_cast<void>(on_cuda(formatted("cast {}/model --dtype f32 -o cuda.safetensors", fixture)));
    expect_decoded(fixture, "cuda.safetensors");
    shell(formatted("gpudiff cast {}/model --dtype f32 -o cpu.safetensors --device cpu", fixture));
    EXPECT_EQ(shell("cmp cpu.safetensors cuda.safetensors && rm cpu.safetensors cuda.safetensors").exit_status, 0);
  });
}

TEST_F(emulated_packed, diff_and_stats_see_the_librarys_weights) {
  for_each_fixture([&](std::string const& fixture) {
    expect_all_paired(fixture, on_cuda(formatted("diff {0}/expected.safetensors {0}/model", fixture)));
    expect_figures(fixture, on_cuda(formatted("stats {}/model --decode", fixture)));
  });
}

}  // namespace
}  // namespace gpudiff
