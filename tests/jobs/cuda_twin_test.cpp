#include <map>
#include <set>

#include "core/json.hpp"
#include "core/text.hpp"
#include "gpudiff/gpudiff.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "ops/framework/op.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/tolerance.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Whole jobs on the CPU and on CUDA: the emulation or a real GPU, whichever the binary is linked with.
class cuda_twin : public workspace, public testing::WithParamInterface<std::string> {
 protected:
  cuda_twin() {
    shell(formatted("cp -r '{0}/tests/fixtures/gguf' '{0}/examples/run' .", source_tree()));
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
  }

  static std::vector<std::string> jobs_of_every_op() {
    return {
        R"({"op": "inspect", "inputs": "a"})",
        R"({"op": "stats", "inputs": ["a", "b", "gguf/blocks.gguf"]})",
        R"({"op": "diff", "inputs": ["a", "b"]})",
        R"({"op": "diff", "inputs": ["b", "a"], "atol": 1})",
        R"({"op": "diff", "inputs": ["gguf/blocks.gguf", "gguf/blocks.safetensors"]})",
        R"({"op": "fingerprint", "inputs": ["a", "gguf/blocks.gguf"]})",
        R"({"op": "audit", "inputs": "run"})",
        R"({"op": "lineage", "inputs": ["a", "b"]})",
        R"({"op": "delta", "inputs": ["a", "b"], "dtype": "bf16", "output": "made/delta.pt"})",
        R"({"op": "delta", "id": "exact", "inputs": ["a", "b"], "exact": true, "output": "made/x.safetensors"})",
        R"({"op": "cast", "inputs": "gguf/blocks.gguf", "dtype": "f16", "force": true, "output": "made/cast.pt"})",
        R"({"op": "prune", "inputs": "a", "output": "made/prune.pt"})",
        R"({"op": "extract", "inputs": "a", "component": "vae", "output": "made/extract.pt"})",
        R"({"op": "remove", "inputs": "a", "component": "vae", "output": "made/remove.pt"})",
        R"({"op": "replace", "inputs": ["a", "b"], "component": "unet", "output": "made/replace.pt"})",
        R"({"op": "merge", "id": "m1", "inputs": ["a", "b", "a"], "exclude": "*ids", "output": "made/m1/"})",
        R"({"op": "merge", "id": "m2", "inputs": ["a", "b"], "exclude": "*ids", "method": "slerp", "output": "made/m2.pt"})",
        R"({"op": "merge", "id": "m3", "inputs": "b", "base": "a", "exclude": "*ids", "method": "ties", "density": 0.3,
                "output": "made/m3.pt"})",
        R"({"op": "merge", "id": "m4", "inputs": ["b", "b"], "base": "a", "exclude": "*ids", "method": "dare_ties",
                "density": 0.3, "output": "made/m4.pt"})",
        R"({"op": "delta", "id": "lora", "inputs": ["run/step-100.safetensors", "run/step-200.safetensors"],
                "include": "layers.0.*", "rank": 2, "output": "made/lora/"})",
        R"({"op": "transplant", "inputs": ["a", "b"], "output": "made/transplant.pt"})",
        R"({"op": "apply", "inputs": ["a", "b"], "exclude": "ids", "scale": 0.5, "output": "made/apply.pt"})"};
  }

  struct outcome {
    std::map<std::string, value> reports;
    std::string checksums;
  };

  [[nodiscard]] outcome run_on(std::string const& device, std::string const& jobs) const {
    shell("rm -rf made gpudiff-out");
    result const found = run_manifest(
        formatted(R"({{"defaults": {{"tables": "tables", "device": "{}"}}, "jobs": [{}]}})", device, jobs), root_);
    EXPECT_LT(found.exit_status, 2) << found.error << found.report;
    value const summary = parse_json(found.report);
    EXPECT_THAT(summary["device"].text(), testing::StartsWith(device));
    outcome all{{}, shell("cksum made/*.* made/*/*").out};
    for (value const& job : summary["jobs"].items())
      all.reports[job["id"].text()] = read_json("gpudiff-out/" + job["report"].text());
    return all;
  }

  void expect_twins(std::string const& jobs) const {
    outcome const expected = run_on("cpu", jobs);
    outcome const found = run_on(GetParam(), jobs);
    for (auto const& [id, report] : expected.reports) expect_same(found.reports.at(id), report, id);
    EXPECT_EQ(expected.checksums.empty(), jobs.find("made/") == std::string::npos);
    EXPECT_EQ(found.checksums, expected.checksums);
  }

  /// Equal, but for the last digits of sums.
  static void expect_same(value const& found, value const& expected, std::string const& key, double tolerance = 0) {
    if (found.if_object() != nullptr) {
      EXPECT_EQ(found.members().size(), expected.members().size()) << key;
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

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(cuda_twin);
INSTANTIATE_TEST_SUITE_P(jobs, cuda_twin,
                         testing::ValuesIn(std::vector<std::string>(kernels::find_cuda_devices().devices > 0 ? 1 : 0,
                                                                    "cuda")),
                         [](auto const& device) { return device.param; });

TEST_P(cuda_twin, every_op_gives_what_the_cpu_gives) {
  std::set<std::string> covered;
  for (std::string const& job : jobs_of_every_op()) {
    SCOPED_TRACE(job);
    expect_twins(job);
    covered.insert(parse_json(job)["op"].text());
  }
  EXPECT_EQ(covered.size(), all_ops().size());
}

TEST_P(cuda_twin, jobs_that_share_an_upload_give_what_the_cpu_gives) { expect_twins(join(jobs_of_every_op(), ",")); }

}  // namespace
}  // namespace gpudiff
