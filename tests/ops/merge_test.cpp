#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class merging : public workspace {
 protected:
  merging() {
    save_model("base", {1, 1, 1, 1});
    save_model("a", {2, 1, 5, 0});
    save_model("b", {4, 3, 0, 2});
  }

  void save_model(std::string const& name, std::vector<double> const& values,
                  std::vector<test_tensor> more = {}) const {
    more.push_back(vector_of("w", dtype::f32, values));
    save(name, more);
  }

  /// Of the tensor `w`.
  [[nodiscard]] std::vector<double> merged(std::string const& arguments) const {
    command_result const found = shell("gpudiff merge -o out.safetensors " + arguments);
    EXPECT_EQ(found.exit_status, 0) << arguments << found.err;
    for (test_tensor const& entry : load("out.safetensors")) {
      if (entry.name == "w") return entry.values();
    }
    return {};
  }

  [[nodiscard]] std::string failure(std::string const& arguments) const {
    command_result const found = shell("gpudiff merge -o bad.safetensors " + arguments);
    EXPECT_EQ(found.exit_status, 2) << arguments;
    EXPECT_FALSE(exists("bad.safetensors"));
    return found.err;
  }
};

TEST_F(merging, follows_each_methods_formula) {
  EXPECT_THAT(merged("a b"), ElementsAre(3, 2, 2.5, 1));
  EXPECT_THAT(merged("a b base --weights 1,2,1"), ElementsAre(2.75, 2, 1.5, 1.25));
  EXPECT_THAT(merged("a b --weights -1,2"), ElementsAre(6, 5, -5, 4));
  EXPECT_THAT(merged("a b --base base --method task_arithmetic --scale 0.5"), ElementsAre(3, 2, 2.5, 1));
  EXPECT_THAT(merged("a b --base base --method ties"), ElementsAre(3, 3, 5, 2));
  // Of a's differences 1, 0, 4 and -1, the 4 and the first 1 are kept.
  EXPECT_THAT(merged("a --base base --method ties --density 0.5"), ElementsAre(2, 1, 5, 1));
  EXPECT_THAT(merged("a --base base --method ties --density 0.01"), ElementsAre(1, 1, 5, 1));
  EXPECT_THAT(merged("a b --base base --method dare_ties"), ElementsAre(5, 3, 5, 2));
  save_model("x", {2, 0});
  save_model("y", {0, 2});
  EXPECT_THAT(merged("x y --method slerp"), testing::Each(static_cast<float>(std::sqrt(2))));
  EXPECT_THAT(merged("x y --method slerp --t=1"), ElementsAre(0, 2));
  EXPECT_THAT(merged("x x --method slerp --t 0.3"), ElementsAre(2, 0));
}

TEST_F(merging, refuses_options_that_do_not_fit) {
  for (auto const& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"a", "at least two models"},
           {"a b --weights 1,2,3", "3 numbers for 2 models"},
           {"a b --weights 1,x", "numbers, such as"},
           {"a b --weights 1,-1", "add up to zero"},
           {"a b base --method slerp", "takes two models, but has 3"},
           {"a b --density 0.5", "--density is no option of the method linear"},
           {"a b --base base", "--base is no option"},
           {"a b --method ties", "needs --base"},
           {"a b --method ties --base base --density 1.5", "at most 1"},
           {"a --method ties --base base --weights 1,1", "the base has none"},
           {"a --method dare_ties --base base --seed -1", "a whole number"},
           {"a b --last 1", "no input is one"}})
    EXPECT_THAT(failure(arguments), HasSubstr(cause));
}

TEST_F(merging, takes_integers_and_what_is_left_out_from_the_first_input) {
  save_model(
      "c", {1},
      {vector_of("ids", dtype::i64, {7}), vector_of("head", dtype::f16, {1}), vector_of("none", dtype::f32, {})});
  save_model(
      "d", {3},
      {vector_of("ids", dtype::i64, {9}), vector_of("head", dtype::f32, {5, 5}), vector_of("none", dtype::f32, {})});
  EXPECT_THAT(merged("c d --exclude head"), ElementsAre(2));
  EXPECT_THAT(load("out.safetensors"),
              testing::IsSupersetOf({vector_of("ids", dtype::i64, {7}), vector_of("head", dtype::f16, {1})}));
  EXPECT_THAT(merged("d --base c --method ties --density 0.5 --exclude head --dtype bf16"), ElementsAre(3));
  EXPECT_THAT(load("out.safetensors"),
              testing::IsSupersetOf({vector_of("w", dtype::bf16, {3}), vector_of("head", dtype::bf16, {1})}));
}

TEST_F(merging, names_the_tensor_and_file_of_bad_input_or_skips_it_by_force) {
  test_tensor const kept = vector_of("v", dtype::f32, {1, 2});
  save_model("first", {1}, {kept});
  for (auto const& [others, cause] : std::vector<std::pair<std::vector<test_tensor>, std::string>>{
           {{}, "second: tensor 'v' of first is missing"},
           {{vector_of("v", dtype::f32, {1})}, "second: tensor 'v' has the shape [1], but [2] in first"},
           {{vector_of("v", dtype::i32, {1, 2})}, "second: tensor 'v' is I32, but F32 in first"},
           {{vector_of("v", dtype::f16, {5, reference::nan})}, "second: tensor 'v' has NaN"}}) {
    save_model("second", {3}, others);
    EXPECT_THAT(failure("first second"), HasSubstr(cause));
    EXPECT_THAT(failure("second --base first --method ties --density 0.5"), HasSubstr(cause));
    value const report =
        run(R"({"op": "merge", "inputs": ["first", "second"], "force": true, "output": "out.safetensors"})");
    EXPECT_THAT(report["skipped"].texts(), ElementsAre("v"));
    EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr(cause)));
    EXPECT_THAT(load("out.safetensors"), ElementsAre(kept, vector_of("w", dtype::f32, {2})));
  }
  save_model("second", {3});
  EXPECT_THAT(failure("second first"), HasSubstr("first: tensor 'v' is not in second"));
}

TEST_F(merging, pairs_names_across_wrappers_and_a_tied_head) {
  save("whole",
       {vector_of("model.embed_tokens.weight", dtype::f32, {1}), vector_of("lm_head.weight", dtype::f32, {5})});
  save("tied", {vector_of("module.model.embed_tokens.weight", dtype::f32, {3})});
  run(R"({"op": "merge", "inputs": ["whole", "tied"], "output": "out.safetensors"})");
  EXPECT_THAT(load("out.safetensors"), ElementsAre(vector_of("lm_head.weight", dtype::f32, {4}),
                                                   vector_of("model.embed_tokens.weight", dtype::f32, {2})));
  EXPECT_THAT(failure("tied whole"), HasSubstr("'lm_head.weight' would be left out"));
}

TEST_F(merging, decodes_quantized_inputs) {
  shell("cp -r '" + source_tree() + "/tests/fixtures/packed/gptq_4' .");
  // The expected weights are the library's, so no difference is left to add.
  for (char const* method : {"task_arithmetic", "ties --density 0.3", "dare_linear --density 0.3"}) {
    command_result const found =
        shell(formatted("gpudiff merge gptq_4/model --base gptq_4/model --method {} --dtype f32 -o out/ && "
                        "gpudiff diff out gptq_4/expected.safetensors --check --max-rel-l2 1e-3",
                        method));
    EXPECT_EQ(found.exit_status, 0) << found.out << found.err;
    EXPECT_TRUE(read_json("out/config.json")["quantization_config"].is_null());
  }
}

TEST_F(merging, takes_a_run_folder_for_its_checkpoints_and_sees_new_ones) {
  for (double const step : {900, 1000, 1100})
    save_model(formatted("run/checkpoint-{}/model.safetensors", step), {step});
  EXPECT_THAT(merged("run"), ElementsAre(1000));
  EXPECT_THAT(merged("run --last 2 --weights 1,3"), ElementsAre(1075));
  EXPECT_THAT(failure("run --last 4"), HasSubstr("the run has 3 checkpoints"));
  save_model("run/model.safetensors", {10});
  save_model("other", {20});
  EXPECT_THAT(merged("run other"), ElementsAre(15));

  std::string const text = R"([{"op": "merge", "inputs": "run", "last": 2, "output": "run/average/"}])";
  auto const is_reused = [&] {
    return parse_json(run_manifest(text, root_, true).report)["jobs"].items().at(0)["reused"].is_true();
  };
  EXPECT_FALSE(is_reused());
  EXPECT_TRUE(is_reused());
  save_model("run/checkpoint-1200/model.safetensors", {1200});
  EXPECT_FALSE(is_reused());
  EXPECT_THAT(load("run/average/model.safetensors")[0].values(), ElementsAre(1150));
  EXPECT_THAT(shell("gpudiff merge run --force -o run/checkpoint-900/").err, HasSubstr("input"));
}

TEST_F(merging, in_a_manifest_waits_for_its_base_and_leaves_its_output_out_of_its_glob) {
  shell("mkdir m; cp a m/a.safetensors; cp b m/b.safetensors");
  for (int round = 0; round < 2; ++round) {
    result const outcome = run_manifest(R"([
      {"op": "merge", "inputs": "m/*", "base": "made.pt", "method": "task_arithmetic", "weights": [1, 0.5], "output": "m/z.safetensors"},
      {"op": "cast", "inputs": "base", "output": "made.pt"}])",
                                        root_);
    ASSERT_EQ(outcome.exit_status, 0) << outcome.error << outcome.report;
    EXPECT_THAT(load("m/z.safetensors")[0].values(), ElementsAre(3.5, 2, 4.5, 0.5));
  }
  EXPECT_THAT(shell("gpudiff merge a --base made.pt --method ties -o made.pt").err, HasSubstr("is the input"));
}

TEST_F(merging, of_deltas_is_a_delta_of_their_base) {
  shell(
      "gpudiff delta base a -o da.safetensors; gpudiff delta base b -o db.safetensors; gpudiff delta a b -o "
      "ab.safetensors");
  EXPECT_THAT(merged("da.safetensors db.safetensors"), ElementsAre(2, 1, 1.5, 0));
  EXPECT_EQ(shell("gpudiff apply base out.safetensors -o applied.safetensors").err, "");
  EXPECT_THAT(load("applied.safetensors")[0].values(), ElementsAre(3, 2, 2.5, 1));
  EXPECT_THAT(failure("da.safetensors ab.safetensors"), HasSubstr("not deltas of one base"));
  EXPECT_THAT(failure("da.safetensors --base base --method ties"), HasSubstr("this is a delta"));
}

TEST_F(merging, records_its_recipe_and_the_inputs_digests) {
  EXPECT_EQ(merged("./a b --base base --method dare_ties --density 0.5 --seed 18446744073709551615").size(), 4);
  value const prints = run(R"({"op": "fingerprint", "inputs": ["base", "a", "b"]})");
  auto const digest = [&](std::size_t i) { return prints["models"].items()[i]["digest"].text(); };
  EXPECT_EQ(to_json(parse_json(metadata_of("out.safetensors")["gpudiff.merge"].text())),
            to_json(parse_json(formatted(
                R"({{"format": "merge/1", "method": "dare_ties", "weights": [1.0, 1.0], "scale": 1.0, "density": 0.5,
              "seed": 18446744073709551615, "base": {{"name": "base", "digest": "{}"}},
              "models": [{{"name": "a", "digest": "{}"}}, {{"name": "b", "digest": "{}"}}]}})",
                digest(0), digest(1), digest(2)))));
}

}  // namespace
}  // namespace gpudiff
