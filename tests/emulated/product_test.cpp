#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// The real command line, with the real .cu files on the emulation.
class emulated_product : public workspace {
 protected:
  emulated_product() {
    save("a", {sample_tensor("w", dtype::f32, {70001}, 1)});
    save("b", {sample_tensor("w", dtype::f32, {70001}, 2)});
  }
};

TEST_F(emulated_product, after_any_fault_auto_uses_the_cpu_and_cuda_is_an_error) {
  std::string const job = "GPUDIFF_RATES=transform=0.0001 gpudiff_emulated delta a b -o out.safetensors --threads 1";
  ASSERT_EQ(shell(job + " --device cpu; mv out.safetensors expected").exit_status, 0);
  for (auto const& [fault, cause] : std::map<std::string, std::string>{{"old_driver", "too old"},
                                                                       {"no_device_memory", "allocating device memory"},
                                                                       {"no_pinned_memory", "allocating pinned memory"},
                                                                       {"launch_error:6", "launching a kernel"},
                                                                       {"device_lost:3", "launch failure"},
                                                                       {"wrong_results", "self-test"}}) {
    SCOPED_TRACE(fault);
    command_result const forced = shell(formatted("GPUDIFF_EMULATION_FAULT={} {} --device cuda", fault, job));
    EXPECT_EQ(forced.exit_status, 2);
    EXPECT_THAT(forced.err, HasSubstr(cause));
    EXPECT_EQ(shell("ls -A | grep out").out, "");
    command_result const automatic = shell(
        formatted("GPUDIFF_EMULATION_FAULT={} {} && cmp out.safetensors expected && rm out.safetensors", fault, job));
    EXPECT_EQ(automatic.exit_status, 0);
    EXPECT_THAT(automatic.err, AllOf(HasSubstr("warning"), HasSubstr(cause), HasSubstr("CPU")));
  }
}

TEST_F(emulated_product, headers_and_tiny_inputs_never_start_cuda) {
  write(
      "jobs.json",
      R"([{"op": "inspect", "inputs": ["a", "b"]}, {"op": "diff", "inputs": ["a", "b"], "structure_only": true}, {"op": "stats", "inputs": "a"}])");
  EXPECT_EQ(shell("GPUDIFF_EMULATION_FAULT=forbidden gpudiff_emulated --manifest jobs.json").exit_status, 0);
  EXPECT_THAT(shell("GPUDIFF_EMULATION_FAULT=forbidden gpudiff_emulated diff a b --device cuda").err,
              HasSubstr("CUDA was started"));
}

TEST_F(emulated_product, jobs_spread_over_the_visible_devices) {
  write("jobs.json", R"([{"op": "stats", "inputs": "a"}, {"op": "stats", "inputs": "b"}])");
  auto const devices = [&](std::string const& setting) {
    return parse_json(shell(setting +
                            " GPUDIFF_EMULATION_DEVICES=2 gpudiff_emulated --manifest jobs.json --device cuda --json")
                          .out)["device"]
        .text();
  };
  EXPECT_EQ(devices(""), "cuda:0,cuda:1");
  EXPECT_EQ(devices("CUDA_VISIBLE_DEVICES=1"), "cuda:0");
  EXPECT_THAT(shell("CUDA_VISIBLE_DEVICES= gpudiff_emulated stats a --device cuda").err,
              HasSubstr("no GPU is visible"));
  EXPECT_THAT(shell("GPUDIFF_EMULATION_FAULT=no_driver gpudiff_emulated stats a --device cuda").err,
              HasSubstr("no NVIDIA driver"));
}

TEST_F(emulated_product, doctor_shows_each_self_test) {
  EXPECT_THAT(shell("gpudiff_emulated doctor").out, testing::ContainsRegex("cuda:0 +CPU emulation.*( +ok){9}"));
  command_result const broken = shell("GPUDIFF_EMULATION_FAULT=wrong_results gpudiff_emulated doctor");
  EXPECT_EQ(broken.exit_status, 1);
  EXPECT_THAT(broken.out, testing::ContainsRegex("cuda:0 .*( +FAILED){9}"));
  EXPECT_EQ(shell("grep -c GPUDIFF_EMULATION $(command -v gpudiff)").out, "0\n");
}

}  // namespace
}  // namespace gpudiff
