#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class merge_inputs : public workspace {
 protected:
  static test_tensor filled(std::string name, shape const& dims, double number) {
    return {std::move(name), dtype::f32, dims,
            reference::encode(dtype::f32, std::vector<double>(element_count(dims), number))};
  }

  merge_inputs() {
    for (auto const& [folder, number] : {std::pair{"a", 1.0}, {"b", 3.0}}) {
      save(formatted("{}/model.safetensors", folder),
           {filled("classifier.weight", {2, 4}, number), filled("model.embed_tokens.weight", {3, 4}, number),
            filled("model.norm.weight", {4}, number)});
      write(formatted("{}/config.json", folder), "{}");
    }
  }

  /// The first value of each tensor of the merge of `a` and `b`, or none if it is refused.
  [[nodiscard]] std::vector<double> merged_values(std::string const& options = "") const {
    std::vector<double> values;
    if (shell("gpudiff merge a b -o out.st " + options).exit_status != 0) return values;
    for (test_tensor const& entry : load("out.st")) values.push_back(entry.values().at(0));
    return values;
  }

  void save_lora(std::string const& folder, int alpha, unsigned down_seed, unsigned up_seed) const {
    auto const factor = [](std::string const& side, shape const& dims, unsigned seed) {
      return test_tensor{formatted("base_model.model.m.lora_{}.weight", side), dtype::f32, dims,
                         reference::encode(dtype::f32, reference::bell(512, seed, 0, 1))};
    };
    save(folder + "/adapter_model.safetensors", {factor("A", {4, 128}, down_seed), factor("B", {128, 4}, up_seed)});
    write(folder + "/adapter_config.json", formatted(R"({{"peft_type": "LORA", "r": 4, "lora_alpha": {}}})", alpha));
  }
};

TEST_F(merge_inputs, rows_of_different_tokens_are_never_averaged) {
  write(
      "a/tokenizer.json",
      R"({"model": {"vocab": {"x": 0}}, "added_tokens": [{"id": 1, "content": "<y>"}, {"id": 2, "content": "<z>"}]})");
  for (auto const& [file, same, swapped] :
       {std::tuple{"tokenizer.json", R"({"model": {"vocab": [["x", 0], ["<y>", 0]]}})",
                   R"({"model": {"vocab": [["x", 0], ["<z>", 0]]}})"},
        {"vocab.txt", "x\r\n<y>\r\n[unused0]\r\n", "x\n<z>\n<y>\n"},
        {"added_tokens.json", R"({"<z>": 2})", R"({"<z>": 1})"},
        {"tokenizer_config.json", R"({"added_tokens_decoder": {"2": {"content": "<|reserved_special_token_0|>"}}})",
         R"({"added_tokens_decoder": {"2": {"content": "<y>"}}})"}}) {
    SCOPED_TRACE(file);
    write(formatted("b/{}", file), same);
    EXPECT_THAT(merged_values(), ElementsAre(2, 2, 2));
    write(formatted("b/{}", file), swapped);
    EXPECT_THAT(refusal(R"({"op": "merge", "inputs": ["a", "b"], "output": "out.st"})"),
                AllOf(HasSubstr("embed_tokens"), HasSubstr("tokenizers differ")));
    EXPECT_THAT(merged_values("--override unmatched"), ElementsAre(2, 1, 2));
    EXPECT_THAT(merged_values("--exclude '*embed*'"), ElementsAre(2, 1, 2));
    shell(formatted("rm b/{}", file));
  }
}

TEST_F(merge_inputs, rows_of_different_labels_are_never_averaged) {
  write("a/config.json", R"({"id2label": {"0": "bad", "1": "good"}})");
  write("b/config.json", R"({"id2label": {"0": "LABEL_0", "1": "GOOD"}})");
  EXPECT_THAT(merged_values(), ElementsAre(2, 2, 2));
  write("b/config.json", R"({"id2label": {"0": "good", "1": "bad"}})");
  EXPECT_THAT(merged_values(), IsEmpty());
  EXPECT_THAT(merged_values("--override unmatched"), ElementsAre(1, 2, 2));
}

TEST_F(merge_inputs, a_head_is_left_out_only_if_it_is_a_copy_of_the_embedding) {
  for (double const head : {3, 5}) {
    save("b/model.safetensors", {filled("classifier.weight", {2, 4}, 3), filled("model.embed_tokens.weight", {3, 4}, 3),
                                 filled("model.norm.weight", {4}, 3), filled("lm_head.weight", {3, 4}, head)});
    EXPECT_EQ(merged_values().size(), head == 3 ? 3 : 0);
  }
}

TEST_F(merge_inputs, adapters_need_one_scale_and_factors_in_common) {
  std::string const job = R"({"op": "merge", "inputs": ["first", "second"], "force": true, "output": "out/"})";
  save_lora("first", 32, 1, 2);
  save_lora("second", 4, 1, 2);
  EXPECT_THAT(refusal(job), HasSubstr("has the scale 1, but 8"));
  save_lora("second", 32, 3, 4);
  EXPECT_THAT(refusal(job), HasSubstr("nothing in common"));
  save_lora("second", 32, 1, 4);
  EXPECT_THAT(run(job)["warnings"].texts(), IsEmpty());
}

TEST_F(merge_inputs, averages_that_were_written_into_a_run_are_not_among_its_saves) {
  for (int const step : {1, 2, 3})
    save(formatted("run/checkpoint-{}/model.safetensors", step), {filled("w", {1}, step)});
  for (char const* output :
       {"avg-2/", "avg-3/", "checkpoint-9/", "soup-1.safetensors", "soup-2.safetensors", "last.st"})
    EXPECT_EQ(shell(formatted("gpudiff merge run --last 2 -o run/{}", output)).exit_status, 0) << output;
  EXPECT_THAT(load("run/last.st").at(0).values(), ElementsAre(2.5));
}

}  // namespace
}  // namespace gpudiff
