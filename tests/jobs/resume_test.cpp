#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Three models whose files have one size and one time. `a` and `b` are equal.
class resuming : public workspace {
 protected:
  resuming() {
    for (auto const& [name, seed] : {std::pair{"a", 1U}, {"b", 1U}, {"c", 2U}})
      save(formatted("{}/model.safetensors", name), {sample_tensor("w", dtype::f32, {64}, seed)});
    shell("touch -d 2020-01-01 */model.safetensors; ln -s b link");
    write("jobs.json", R"([{"op": "diff", "inputs": ["a", "link"], "check": true}])");
  }

  /// Of each job, `reused` or how it ended.
  [[nodiscard]] std::string ended(std::string const& command = "gpudiff --manifest jobs.json --resume") const {
    value const summary = parse_json(shell(command + " --json").out);
    std::string outcomes;
    for (value const& job : summary["jobs"].items())
      outcomes += (outcomes.empty() ? "" : " ") + (job["reused"].is_true() ? "reused" : job["status"].text());
    return outcomes;
  }
};

TEST_F(resuming, other_weights_of_the_same_size_and_time_are_checked_anew) {
  for (std::string const times : {"trust", "distrust"}) {
    for (char const* change : {"cp -p c/model.safetensors b/", "ln -sfn c link", "mv b old; mv c b"}) {
      SCOPED_TRACE(times + ": " + change);
      shell("mkdir saved; cp -a a b c link saved");
      std::string const resume = "GPUDIFF_CHANGE_TIMES=" + times + " gpudiff --manifest jobs.json --resume";
      EXPECT_EQ(ended(resume), "ok");
      EXPECT_EQ(ended(resume), "reused");
      shell(change);
      EXPECT_EQ(ended(resume), "failed");
      shell("rm -rf a b c old link gpudiff-out; mv saved/* .; rmdir saved");
    }
  }
}

TEST_F(resuming, without_change_times_only_a_digest_lets_a_result_be_reused) {
  std::string const plain = "GPUDIFF_CHANGE_TIMES=distrust gpudiff --manifest jobs.json";
  EXPECT_EQ(ended(plain), "ok");
  EXPECT_EQ(ended(plain + " --resume"), "ok");
  shell("cp -p a/model.safetensors copy; mv copy b/model.safetensors");  // Such mounts may not keep inodes either.
  EXPECT_EQ(ended(plain + " --resume"), "reused");
}

TEST_F(resuming, a_file_that_was_looked_for_and_arrives_late_counts) {
  // The second job is given the first one's index of `a`, and must depend on the same files.
  write(
      "jobs.json",
      R"([{"op": "diff", "inputs": ["a/model.safetensors", "b"]}, {"op": "stats", "inputs": ["a/model.safetensors"]}])");
  EXPECT_EQ(ended(), "ok ok");
  for (char const* change : {"ln -s ../late.json a/config.json", "echo {} >late.json", "rm a/config.json"}) {
    shell(change);
    EXPECT_EQ(ended(), "ok ok") << change;
    EXPECT_EQ(ended(), "reused reused") << change;
  }
}

TEST_F(resuming, an_adapter_is_applied_again_once_its_config_has_come) {
  auto const one = [](std::string name) {
    return test_tensor{std::move(name), dtype::f32, {1, 1}, reference::encode(dtype::f32, {1})};
  };
  save("base", {one("m.weight")});
  save("lora/adapter_model.safetensors",
       {one("base_model.model.m.lora_A.weight"), one("base_model.model.m.lora_B.weight")});
  write("jobs.json",
        R"([{"op": "apply", "inputs": ["base", "lora"], "override": "default-scale", "output": "out.st"}])");
  EXPECT_EQ(ended(), "ok");
  write("lora/adapter_config.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 8})");
  EXPECT_EQ(ended(), "ok");
  EXPECT_THAT(load("out.st").at(0).values(), ElementsAre(9));
}

TEST_F(resuming, what_the_run_writes_beside_its_input_and_a_growing_log_change_nothing) {
  write("a/train.log", "1");
  write("jobs.json", R"({"out": "a/reports", "jobs": [{"op": "stats", "inputs": ["a"], "report": "a/stats.csv"},
                                                      {"op": "cast", "inputs": ["a"], "output": "a/half.pt"}]})");
  EXPECT_EQ(ended(), "ok ok");
  shell("echo 2 >>a/train.log");
  EXPECT_EQ(ended(), "reused reused");
}

TEST_F(resuming, an_output_that_was_swapped_for_its_like_is_written_again) {
  write("jobs.json", R"([{"op": "cast", "inputs": ["a"], "output": "out.st"}])");
  EXPECT_EQ(ended(), "ok");
  shell("gpudiff cast c -o like.st; touch -r out.st like.st; mv like.st out.st");
  EXPECT_EQ(ended(), "ok");
  EXPECT_EQ(load("out.st"), load("a/model.safetensors"));
}

TEST_F(resuming, collect_takes_another_machines_copy_for_the_same_file_but_not_one_made_here) {
  std::string const collect = "gpudiff collect --manifest jobs.json --run-id night";
  EXPECT_EQ(ended("gpudiff --manifest jobs.json --run-id night --shard 0/1"), "ok");
  shell("cp -p a/model.safetensors b/");
  EXPECT_EQ(ended(collect), "missing");
  shell(R"(sed -i 's/"machine": "/&another-/' gpudiff-out/.gpudiff/*.json)");
  EXPECT_EQ(ended(collect), "ok");
  EXPECT_EQ(ended(), "ok") << "reuse needs proof";
}

TEST_F(resuming, names_that_are_not_utf8_go_through_a_plan_and_the_state) {
  shell(R"sh(mkdir models; mv a "models/$(printf 'caf\351')"; mv c "models/$(printf 'caf\356\277\251')")sh");
  write("jobs.json", R"([{"op": "cast", "inputs": ["models/*"], "output": "made/{name}/"}])");
  EXPECT_EQ(ended("gpudiff --manifest jobs.json --run-id night --shard 0/1"), "ok ok");
  EXPECT_EQ(ended("gpudiff collect --manifest jobs.json --run-id night"), "ok ok");
  EXPECT_EQ(ended(), "reused reused");
  EXPECT_EQ(load("made/caf\xE9/model.safetensors"), load("b/model.safetensors"));
}

}  // namespace
}  // namespace gpudiff
