#include "models/model.hpp"

#include "formats/memory/held_store.hpp"
#include "jobs/make_job.hpp"
#include "jobs/run_job.hpp"
#include "models/views.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

TEST(roles, follow_from_name_and_type) {
  using enum tensor_role;
  for (auto const& [name, expected] : std::map<std::string, tensor_role>{{"layers.0.mlp.weight", weight},
                                                                         {"schema.weight", weight},
                                                                         {"model_ema.head.weight", average},
                                                                         {"bn.running_var", buffer},
                                                                         {"fc.weight_scale", scale},
                                                                         {"optimizer.state.3.exp_avg", optimizer_state},
                                                                         {"rng_state", bookkeeping}})
    EXPECT_EQ(role_of({name, dtype::f32, {8}}), expected) << name;
  EXPECT_EQ(role_of({"bn.num_batches_tracked", dtype::i64, {}}), buffer);
}

TEST(models_in_memory, are_decoded_paired_and_compared_like_files) {
  std::vector<float> weight{1, 2, 3, 4};
  std::string const codes = reference::encode(dtype::f8_e4m3, {2, 4, 6, 8});
  std::vector<float> const scale{0.5F};
  auto const lend = [](auto const& values) { return borrowed(std::as_bytes(std::span{values})); };

  activity watcher;
  run_environment environment{watcher};
  auto const files = std::make_shared<held_store>(environment.files);
  job const task = make_job({{"op", "diff"}, {"inputs", array{"live", "served"}}}, {}, "", job_origin::manifest, files);
  auto const add = [&](std::string const& name, std::vector<tensor> tensors) {
    checkpoint index;
    index.tensors = std::move(tensors);
    files->add_model(name, std::move(index));
  };
  add("live", {{{"module.fc.weight", dtype::f32, {2, 2}}, lend(weight)}});
  add("served",
      {{{"fc.weight_scale", dtype::f32, {}}, lend(scale)}, {{"fc.weight", dtype::f8_e4m3, {2, 2}}, lend(codes)}});
  EXPECT_THAT(execute_alone(task, environment).result.verdict, testing::StartsWith("Same weights"));

  weight[3] = 7;
  object const report = execute_alone(task, environment).result.data;
  EXPECT_EQ(report["models"].items()[0]["format"].text(), "memory");
  EXPECT_EQ(number(report["total"]["changed"]), 1);
  EXPECT_EQ(number(report["total"]["max_abs"]), 3);
}

}  // namespace
}  // namespace gpudiff
