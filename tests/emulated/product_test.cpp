#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "tests/support/tolerance.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// The real command line, with the real .cu files on the emulation.
class emulated_product : public workspace {
 protected:
  emulated_product() {
    shell("cp -r '" GPUDIFF_SOURCE_DIR "/tests/fixtures/gguf' '" GPUDIFF_SOURCE_DIR "/examples/run' .");
    write("tables/UNET-v1-SD.txt", "w [70001]");
    write("tables/VAE-v1-SD.txt", "encoder.w [5000]");
    write("tables/CLIP-v1-SD.txt", "mlp.w [3]");
    for (unsigned const seed : {1, 2}) {
      save(seed == 1 ? "a" : "b",
           {sample_tensor("model.diffusion_model.w", dtype::f32, {70001}, seed),
            sample_tensor("first_stage_model.encoder.w", dtype::bf16, {5000}, seed),
            sample_tensor("cond_stage_model.transformer.text_model.mlp.w", dtype::f64, {3}, seed),
            sample_tensor(seed == 1 ? "ids" : "more_ids", dtype::i64, {9}, seed)});
    }
    // Just large enough for `auto` to want a GPU.
    write("large", framed(R"({"w":{"dtype":"F64","shape":[4200000],"data_offsets":[0,33600000]}})"));
    shell("truncate -s +33600000 large");
  }

  /// Equal, but for the last digits of sums.
  static void expect_same(value const& found, value const& expected, std::string const& key, double tolerance = 0) {
    if (found.if_object() != nullptr) {
      for (member const& entry : expected.members())
        expect_same(found[entry.key], entry.content, entry.key, tolerance_of(expected, entry.key));
    } else if (found.if_array() != nullptr && found.items().size() == expected.items().size()) {
      for (std::size_t i = 0; i < found.items().size(); ++i) expect_same(found.items()[i], expected.items()[i], key);
    } else if (expected.if_number() && tolerance > 0) {
      EXPECT_NEAR(number(found), number(expected), tolerance) << key;
    } else {
      EXPECT_EQ(to_json(found), to_json(expected)) << key;
    }
  }
};

TEST_F(emulated_product, every_op_gives_what_the_cpu_gives) {
  for (std::string const op :
       {"inspect a", "stats a gguf/blocks.gguf", "diff a b", "diff gguf/blocks.gguf gguf/blocks.safetensors",
        "fingerprint a gguf/blocks.gguf", "audit run", "delta a b --dtype bf16 -o out.pt",
        "cast gguf/blocks.gguf --dtype f16 --force -o out.pt", "prune a -o out.pt",
        "extract a --component vae -o out.pt", "remove a --component vae -o out.pt",
        "replace a b --component unet -o out.pt", "transplant a b -o out.pt",
        "apply a b --exclude ids --scale 0.5 -o out.pt", "delta a b --exact -o out.safetensors"}) {
    SCOPED_TRACE(op);
    command_result const cpu = shell("rm -f out.*; gpudiff " + op + " --tables tables --json --device cpu");
    std::string const written = shell("cksum out.*").out;
    command_result const cuda =
        shell("rm -f out.*; gpudiff_emulated " + op + " --tables tables --json --device cuda -v");
    ASSERT_EQ(cuda.exit_status, cpu.exit_status) << cuda.err;
    EXPECT_THAT(cuda.err, HasSubstr("on cuda:0"));
    expect_same(parse_json(cuda.out), parse_json(cpu.out), "");
    EXPECT_EQ(written.empty(), op.find(" -o ") == std::string::npos);
    EXPECT_EQ(shell("cksum out.*").out, written);
  }
}

TEST_F(emulated_product, after_any_fault_auto_uses_the_cpu_and_cuda_is_an_error) {
  std::string const job = "gpudiff_emulated delta large large -o out.safetensors --threads 1";
  ASSERT_EQ(shell(job + " --device cpu; mv out.safetensors expected").exit_status, 0);
  for (auto const& [fault, cause] :
       std::map<std::string, std::string>{{"no_driver", "no NVIDIA driver"},
                                          {"old_driver", "too old"},
                                          {"no_device_memory", "allocating device memory"},
                                          {"no_pinned_memory:3", "allocating pinned memory"},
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
      R"([{"op": "inspect", "inputs": ["large", "large"]}, {"op": "diff", "inputs": ["large", "large"], "structure_only": true}, {"op": "stats", "inputs": "a"}])");
  EXPECT_EQ(shell("GPUDIFF_EMULATION_FAULT=forbidden gpudiff_emulated --manifest jobs.json").exit_status, 0);
  EXPECT_THAT(shell("GPUDIFF_EMULATION_FAULT=forbidden gpudiff_emulated diff large large").err,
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
}

TEST_F(emulated_product, doctor_shows_each_self_test) {
  EXPECT_THAT(shell("gpudiff_emulated doctor").out, testing::ContainsRegex("cuda:0 +CPU emulation.*( +ok){6}"));
  command_result const broken = shell("GPUDIFF_EMULATION_FAULT=wrong_results gpudiff_emulated doctor");
  EXPECT_EQ(broken.exit_status, 1);
  EXPECT_THAT(broken.out, testing::ContainsRegex("cuda:0 .*( +FAILED){6}"));
  EXPECT_EQ(shell("grep -c GPUDIFF_EMULATION $(command -v gpudiff)").out, "0\n");
}

}  // namespace
}  // namespace gpudiff
