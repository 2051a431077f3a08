#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class overwrites : public workspace {
 protected:
  overwrites() { save("a.safetensors", {vector_of("w", dtype::f32, {1, 2})}); }

  void save_sharded(std::string const& folder, double weight) const {
    save(folder + "/part-1.safetensors", {vector_of("w", dtype::f32, {weight, 2})});
    write(folder + "/model.safetensors.index.json", R"({"weight_map": {"w": "part-1.safetensors"}})");
    write(folder + "/config.json", R"({"model_type": "test"})");
  }

  void expect_kept(std::string const& file, std::string const& arguments) const {
    std::string const before = read(file);
    command_result const done = shell("gpudiff " + arguments);
    EXPECT_EQ(done.exit_status, 2) << arguments;
    EXPECT_THAT(done.err, HasSubstr(file));
    EXPECT_EQ(read(file), before) << arguments;
  }
};

TEST_F(overwrites, a_match_of_a_glob_is_replaced_only_if_the_job_wrote_it) {
  write("jobs.json", R"([{"op": "cast", "inputs": "models/*", "output": "models/{name}.safetensors"}])");
  shell("gpudiff cast a.safetensors -o models/m.ckpt");
  for (int run = 0; run < 2; ++run) EXPECT_EQ(shell("gpudiff --manifest jobs.json").exit_status, 0);
  save("models/m.safetensors", {vector_of("precious", dtype::f32, {3})});
  expect_kept("models/m.safetensors", "--manifest jobs.json");
  expect_kept("models/m.safetensors", "--manifest jobs.json --out elsewhere");
}

TEST_F(overwrites, nothing_of_a_run_replaces_a_file_of_any_input) {
  save_sharded("model", 1);
  for (std::string const file : {"model/model.safetensors.index.json", "model/config.json"}) {
    write("jobs.json", R"([{"op": "stats", "inputs": "model"}])");
    expect_kept(file, "--manifest jobs.json --report " + file);
    write("jobs.json",
          R"([{"op": "stats", "inputs": "model"}, {"op": "stats", "inputs": "a.safetensors", "report": ")" + file +
              R"("}])");
    expect_kept(file, "--manifest jobs.json");
  }
  write("jobs.json", R"([{"op": "stats", "inputs": "model/model.safetensors.index.json"},
                         {"op": "cast", "inputs": "a.safetensors", "output": "model/part-1.safetensors"}])");
  expect_kept("model/part-1.safetensors", "--manifest jobs.json");
  for (int run = 0; run < 2; ++run) EXPECT_EQ(shell("gpudiff stats model --report model/stats.json").exit_status, 0);
}

TEST_F(overwrites, an_audit_guards_what_it_need_not_or_cannot_read) {
  save_sharded("run/checkpoint-1", 1);
  save_sharded("run/checkpoint-2", 1.001);
  std::string const index = "run/checkpoint-1/model.safetensors.index.json";
  ASSERT_EQ(shell("gpudiff audit run --resume").exit_status, 0);
  expect_kept(index, "audit run --resume --report " + index);
  shell("rm run/checkpoint-1/part-1.safetensors");
  expect_kept(index, "audit run --report " + index);
}

}  // namespace
}  // namespace gpudiff
