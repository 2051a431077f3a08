#include "adapters/extract.hpp"
#include "core/json.hpp"
#include "formats/open.hpp"
#include "gpudiff/gpudiff.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

test_tensor matrix_of(std::string name, shape dims, std::vector<double> const& values) {
  return {std::move(name), dtype::f32, std::move(dims), reference::encode(dtype::f32, values)};
}

/// One module of rank 1, whose product is [[3, 4], [6, 8]].
class lora_files : public workspace {
 protected:
  lora_files() {
    save("base", {matrix_of("model.mlp.up_proj.weight", {2, 2}, {1, 1, 1, 1}), vector_of("ids", dtype::i64, {7})});
    save_peft("one", 1);
    save_peft("four", 4);
    save("kohya", kohya_module("lora_unet_mlp_up_proj", 4));
  }

  static std::vector<test_tensor> kohya_module(std::string const& name, double alpha) {
    return {matrix_of(name + ".alpha", {}, {alpha}), matrix_of(name + ".lora_down.weight", {1, 2}, {3, 4}),
            matrix_of(name + ".lora_up.weight", {2, 1}, {1, 2})};
  }

  void save_peft(std::string const& folder, int alpha) const {
    std::string const name = "base_model.model.model.mlp.up_proj";
    save(folder + "/adapter_model.safetensors",
         {matrix_of(name + ".lora_A.weight", {1, 2}, {3, 4}), matrix_of(name + ".lora_B.weight", {2, 1}, {1, 2})});
    write(folder + "/adapter_config.json", formatted(R"({{"peft_type": "LORA", "r": 1, "lora_alpha": {}}})", alpha));
  }

  [[nodiscard]] std::string apply_error(std::vector<test_tensor> const& adapter) const {
    save("bad", adapter);
    return refusal(R"({"op": "apply", "inputs": ["base", "bad"], "output": "out.safetensors"})");
  }
};

TEST_F(lora_files, are_baked_in_at_their_scale) {
  run(R"({"op": "apply", "inputs": ["base", "four"], "scale": 0.5, "output": "out.safetensors"})");
  EXPECT_THAT(load("out.safetensors"), ElementsAre(vector_of("ids", dtype::i64, {7}),
                                                   matrix_of("model.mlp.up_proj.weight", {2, 2}, {7, 9, 13, 17})));
  std::string const check = "gpudiff diff base out.safetensors --check --allow-rounding --adapter ";
  EXPECT_EQ(shell(check + "kohya --scale 0.5").exit_status, 0);
  EXPECT_THAT(shell(check + "one").out, HasSubstr("it has 2 times the update"));
  EXPECT_THAT(shell("gpudiff diff base base --check --allow-rounding --adapter one").out,
              HasSubstr("the update is missing"));
}

TEST_F(lora_files, fit_a_base_under_every_wrapper_that_diff_pairs) {
  for (std::string const name :
       {"_orig_mod.model.mlp.up_proj", "_fsdp_wrapped_module.model.mlp._fsdp_wrapped_module.up_proj",
        "model._fpw_module.mlp.up_proj", "model.mlp._checkpoint_wrapped_module.up_proj",
        "_forward_module.model.mlp.up_proj", "model.mlp.up_proj.base_layer", "module.gpt_neox.mlp.up_proj",
        "params_ema.mlp.up_proj"}) {
    save("wrapped", {matrix_of(name + ".weight", {2, 2}, {1, 1, 1, 1}), vector_of("ids", dtype::i64, {7})});
    run(R"({"op": "diff", "inputs": ["base", "wrapped"], "check": true})");
    for (char const* adapter : {"four", "kohya"}) {
      run(formatted(R"({{"op": "apply", "inputs": ["wrapped", "{}"], "output": "out.safetensors"}})", adapter));
      EXPECT_THAT(load("out.safetensors"), testing::Contains(matrix_of(name + ".weight", {2, 2}, {13, 17, 25, 33})))
          << name;
    }
  }
}

TEST_F(lora_files, go_to_the_tensor_of_their_own_name_where_several_fit) {
  save("both", {matrix_of("model.mlp.up_proj.weight", {2, 2}, {1, 1, 1, 1}),
                matrix_of("params_ema.mlp.up_proj.weight", {2, 2}, {1, 1, 1, 1})});
  run(R"({"op": "apply", "inputs": ["both", "one"], "output": "out.safetensors"})");
  EXPECT_THAT(load("out.safetensors"), ElementsAre(matrix_of("model.mlp.up_proj.weight", {2, 2}, {4, 5, 7, 9}),
                                                   matrix_of("params_ema.mlp.up_proj.weight", {2, 2}, {1, 1, 1, 1})));
}

TEST_F(lora_files, with_other_scales_are_neither_identical_nor_duplicates) {
  value const report = run(R"({"op": "diff", "inputs": ["one", "four"], "check": true})", 1);
  EXPECT_EQ(to_json(array{report["identical"], report["same_weights"], report["total"]["changed"]}), "[false,false,0]");
  EXPECT_THAT(names_in(report["modules"]), ElementsAre("model.mlp.up_proj"));
  EXPECT_DOUBLE_EQ(number(report["modules_total"]["rel_l2"]), 3);
  EXPECT_DOUBLE_EQ(number(report["modules_total"]["cosine"]), 1);
  run(R"({"op": "diff", "inputs": ["one", "four"], "check": true, "structure_only": true})", 1);
  EXPECT_THAT(shell("gpudiff diff four kohya").out, testing::StartsWith("Same update"));
  run(R"({"op": "diff", "inputs": ["four", "kohya"], "check": true})", 1);
  run(R"({"op": "diff", "inputs": ["four", "kohya"], "check": true, "allow_rounding": true})");
  EXPECT_THAT(shell("gpudiff merge one four -o mean.pt").err, HasSubstr("cannot be merged"));
  EXPECT_THAT(shell("gpudiff fingerprint one four").out, AllOf(HasSubstr("all different"), HasSubstr("other scales")));
  EXPECT_THAT(shell("cp -r one copy; gpudiff fingerprint one four copy").out, HasSubstr("1 duplicate"));
}

TEST_F(lora_files, have_their_scales_in_their_fingerprints) {
  shell("gpudiff fingerprint one -o one.json; gpudiff fingerprint four -o four.json");
  for (std::string const same : {"one", "one.json"})
    EXPECT_EQ(shell("gpudiff diff --check one.json " + same).exit_status, 0);
  for (std::string const other : {"four", "four.json"}) {
    command_result const done = shell("gpudiff diff --check one.json " + other);
    EXPECT_EQ(done.exit_status, 1);
    EXPECT_THAT(done.out, testing::StartsWith("Different: the adapters' scales differ"));
  }
}

TEST_F(lora_files, that_are_damaged_or_for_another_base_are_refused_by_name) {
  std::vector<test_tensor> const sound = kohya_module("lora_unet_mlp_up_proj", 1);
  auto const with = [&](test_tensor const& up) { return apply_error({sound[0], sound[1], up}); };
  std::string const up = sound[2].name;
  EXPECT_THAT(apply_error({sound[0], sound[1]}), HasSubstr("one of its two factors is missing"));
  EXPECT_THAT(with(matrix_of(up, {2}, {1, 2})), HasSubstr("saved flat"));
  EXPECT_THAT(with(matrix_of(up, {1, 2}, {1, 2})), HasSubstr("ranks of its factors disagree"));
  EXPECT_THAT(with(matrix_of(up, {3, 1}, {1, 2, 3})), HasSubstr("does not fit 'model.mlp.up_proj.weight'"));
  EXPECT_THAT(with(matrix_of(up, {1, 1}, {1})), HasSubstr("does not fit"));
  EXPECT_THAT(with(matrix_of(up, {2, 1}, {1, reference::nan})), HasSubstr("has NaN"));
  std::vector<test_tensor> more = sound;
  more.push_back(matrix_of("lora_unet_mlp_up_proj.oft_blocks", {1}, {1}));
  EXPECT_THAT(apply_error(more), HasSubstr("oft_blocks"));
  more = kohya_module("lora_unet_other", 1);
  more.insert(more.end(), sound.begin(), sound.end());
  EXPECT_THAT(apply_error(more), HasSubstr("lacks 1 module: other"));
  EXPECT_FALSE(exists("out.safetensors"));
  EXPECT_THAT(
      run(R"({"op": "apply", "inputs": ["base", "bad"], "force": true, "output": "out.pt"})")["skipped"].texts(),
      ElementsAre("other"));
}

TEST_F(lora_files, fit_a_third_of_open_clips_fused_attention) {
  std::string const name = "conditioner.embedders.1.model.transformer.resblocks.0.attn.in_proj_weight";
  save("base", {matrix_of(name, {6, 2}, std::vector<double>(12))});
  save("k", kohya_module("lora_te2_text_model_encoder_layers_0_self_attn_k_proj", 1));
  run(R"({"op": "apply", "inputs": ["base", "k"], "output": "out.safetensors"})");
  EXPECT_THAT(load("out.safetensors")[0].values(), ElementsAre(0, 0, 0, 0, 3, 4, 6, 8, 0, 0, 0, 0));
}

TEST_F(lora_files, keep_the_name_of_a_text_encoder_that_is_a_models_own_module) {
  save("base", {matrix_of("text_encoder.q.weight", {2, 2}, {0, 0, 0, 0})});
  save("tuned", {matrix_of("text_encoder.q.weight", {2, 2}, {3, 4, 6, 8})});
  run(R"({"op": "delta", "inputs": ["base", "tuned"], "rank": 1, "output": "made/"})");
  EXPECT_EQ(load("made/adapter_model.safetensors")[0].name, "base_model.model.text_encoder.q.lora_A.weight");
}

TEST_F(lora_files, of_sdxl_are_described_pruned_and_lose_a_component) {
  std::vector<test_tensor> all;
  for (char const* name :
       {"lora_te1_text_model_encoder_layers_0_mlp_fc1", "lora_te2_text_model_encoder_layers_0_mlp_fc1",
        "lora_unet_input_blocks_4_1_transformer_blocks_1_attn1_to_out_0"}) {
    for (test_tensor& entry : kohya_module(name, 2)) all.push_back(std::move(entry));
  }
  save("loras/xl.safetensors", all);
  shell("cp -r one loras/peft; cp base loras/model.ckpt");
  value const models = run(R"({"op": "inspect", "inputs": "loras"})")["models"];
  ASSERT_EQ(models.items().size(), 3);
  EXPECT_TRUE(models.items()[0]["adapter"].is_null());
  EXPECT_EQ(models.items()[1]["adapter"]["dialect"].text(), "peft");
  EXPECT_EQ(to_json(models.items()[2]["adapter"]),
            R"({"dialect":"kohya","kind":"lora","modules":3,"ranks":[1],"alphas":[2.0],)"
            R"("targets":["fc1","to_out.0"],"family":"sdxl","base":null,"problems":[]})");
  run(R"({"op": "remove", "inputs": "loras/xl.safetensors", "component": "clip", "output": "out.safetensors"})");
  EXPECT_EQ(load("out.safetensors"), std::vector(all.begin() + 6, all.end()));
  EXPECT_EQ(number(run(R"({"op": "prune", "inputs": "loras/xl.safetensors", "output": "out.safetensors"})")["written"]),
            9);
}

TEST_F(lora_files, are_audited_as_pairs_of_factors) {
  std::vector<test_tensor> const sound = kohya_module("m", 1);
  auto const findings = [&](char const* input, int exit_status) {
    std::vector<std::string> found;
    for (value const report = run(formatted(R"({{"op": "audit", "inputs": "{}"}})", input), exit_status);
         value const& one : report["findings"].items())
      found.push_back(one["tensor"].text() + ": " + one["message"].text());
    return found;
  };
  save("half", {sound[1]});
  EXPECT_THAT(findings("half", 1), ElementsAre(HasSubstr("m.lora_up.weight, is missing")));
  save("flat", {sound[1], matrix_of(sound[2].name, {2}, {1, 2})});
  EXPECT_THAT(findings("flat", 1), ElementsAre(HasSubstr("saved flat")));
  save("ranks", {sound[1], matrix_of(sound[2].name, {1, 2}, {1, 2})});
  EXPECT_THAT(findings("ranks", 1), ElementsAre(HasSubstr("its rank is 2")));
  for (double const step : {1, 2}) {
    save(formatted("run/step-{}.safetensors", step),
         {sound[1], matrix_of(sound[2].name, {2, 1}, {1, 2 + step / 64}),
          matrix_of("n.lora_down.weight", {1, 2}, {1, 1}), matrix_of("n.lora_up.weight", {2, 1}, {0, 0})});
  }
  EXPECT_THAT(findings("run", 0), ElementsAre(HasSubstr("n.lora_up.weight: it is still zero")));
}

TEST_F(lora_files, named_by_an_option_are_waited_for_and_guarded) {
  result const outcome = run_manifest(R"([
    {"op": "diff", "inputs": ["base", "tuned.pt"], "adapter": "made", "check": true, "allow_rounding": true},
    {"op": "delta", "inputs": ["base", "tuned.pt"], "rank": 1, "output": "made/"},
    {"op": "apply", "inputs": ["base", "four"], "output": "tuned.pt"}])",
                                      root_);
  EXPECT_EQ(outcome.exit_status, 0) << outcome.error << outcome.report;
  EXPECT_THAT(shell("gpudiff cast kohya --dialect peft --base tuned.pt -o tuned.pt").err, HasSubstr("is the input"));
}

TEST_F(lora_files, are_extracted_alike_from_panels_and_on_any_threads) {
  save("pair", {sample_tensor("a", dtype::bf16, {150, 90}, 1), sample_tensor("b", dtype::f32, {150, 90}, 2)});
  checkpoint const index = open_checkpoint(path("pair"));
  std::vector<tensor_pair> const pairs(3, {index.find("a"), index.find("b")});
  device_set devices;
  activity watcher;
  engine alone{devices, {device_choice::kind::cpu}, 1, watcher};
  engine three{devices, {device_choice::kind::cpu}, 3, watcher};
  adapters::low_rank const whole = adapters::extract(alone, pairs, {4, {}})[0].factors;
  adapters::low_rank const streamed = adapters::extract(three, pairs, {4, {}}, 20000)[2].factors;
  EXPECT_EQ(whole.up.values.size(), 150 * 4);
  EXPECT_TRUE(streamed.up.values == whole.up.values && streamed.down.values == whole.down.values);
  EXPECT_EQ(alone.bytes_read(), 3 * 6 * 150 * 90);
  EXPECT_GT(three.bytes_read(), 8 * alone.bytes_read());
}

}  // namespace
}  // namespace gpudiff
