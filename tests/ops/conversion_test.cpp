#include "core/json.hpp"
#include "ops/diff/verdict.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

std::vector<double> bell_shaped(std::size_t count, unsigned seed, double spread = 0.05) {
  std::mt19937 random{seed};
  std::normal_distribution<double> normal{0, spread};
  std::vector<double> values(count);
  for (double& x : values) x = static_cast<float>(normal(random));
  return values;
}

test_tensor shaped(std::string name, shape const& dims, std::vector<double> const& values) {
  return {std::move(name), dtype::f32, dims, reference::encode(dtype::f32, values)};
}

class conversions : public workspace {
 protected:
  [[nodiscard]] std::string headline(std::string const& arguments) const {
    std::string const out = shell("gpudiff diff " + arguments).out;
    return out.substr(0, out.find('\n'));
  }

  /// The names that fail, as the exit status must confirm.
  [[nodiscard]] std::vector<std::string> failing(std::string const& arguments) const {
    int const status = shell("gpudiff diff --check --report failing.json " + arguments).exit_status;
    std::vector<std::string> names = names_in(read_json("failing.json")["failures"]);
    EXPECT_EQ(status, names.empty() ? 0 : 1) << arguments;
    return names;
  }

  /// The rules that pair tensors of these names, which must leave none alone.
  [[nodiscard]] std::string rules_for(std::string const& a, std::string const& b) const {
    save("a", {vector_of(a, dtype::f32, {1})});
    save("b", {vector_of(b, dtype::f32, {1})});
    value const report = run(R"({"op": "diff", "inputs": ["a", "b"], "check": true})");
    std::string rules;
    for (value const& use : report["alignment"].items()) rules += (rules.empty() ? "" : " ") + use["rule"].text();
    return rules;
  }

  /// One matrix in Q8_0, rounded as ggml rounds, in a GGUF without metadata.
  void save_q8_0(std::string const& name, shape const& dims, std::vector<double> const& values) const {
    std::string bytes = "GGUF";
    auto const add = [&](std::uint64_t number, std::size_t width) {
      for (std::size_t i = 0; i < width; ++i) bytes += static_cast<char>(number >> 8 * i);
    };
    for (auto const& [number, width] : std::vector<std::pair<std::uint64_t, std::size_t>>{
             {3, 4}, {1, 8}, {0, 8}, {1, 8}, {'w', 1}, {2, 4}, {dims[1], 8}, {dims[0], 8}, {8, 4}, {0, 8}})
      add(number, width);
    bytes.resize(96);
    for (std::size_t at = 0; at < values.size(); at += 32) {
      double step = 0;
      for (std::size_t i = 0; i < 32; ++i) step = std::max(step, std::abs(values[at + i]) / 127);
      bytes += reference::encode(dtype::f16, {step});
      for (std::size_t i = 0; i < 32; ++i)
        bytes += static_cast<char>(step == 0 ? 0 : std::lround(values[at + i] / step));
    }
    write(name, bytes);
  }
};

TEST_F(conversions, a_cast_is_the_same_weights_down_to_the_smallest_values) {
  for (double const spread : {0.05, 1e-6}) {
    std::vector<double> const values = bell_shaped(500, 1, spread);
    save("a", {vector_of("w", dtype::f32, values)});
    for (dtype const type : {dtype::f64, dtype::f16, dtype::bf16, dtype::f8_e4m3, dtype::f8_e5m2}) {
      save("b", {vector_of("w", type, values)});
      EXPECT_THAT(headline("a b"), testing::StartsWith("Same weights, in other dtypes")) << name_of(type);
      EXPECT_THAT(failing("b a --allow-rounding"), IsEmpty()) << name_of(type);
      EXPECT_THAT(failing("a b --allow-rounding --same-dtypes"), ElementsAre("w"));
    }
  }
}

TEST_F(conversions, one_value_past_its_rounding_is_a_difference) {
  std::vector<double> values = bell_shaped(5000, 2);
  save("a", {vector_of("w", dtype::f32, values)});
  values[77] *= 1.02;
  save("b", {vector_of("w", dtype::bf16, values)});
  EXPECT_THAT(headline("a b"), testing::StartsWith("Different"));
  EXPECT_THAT(failing("a b --allow-rounding"), ElementsAre("w"));
  EXPECT_THAT(failing("a b --allow-rounding --max-rel-l2 0.01"), IsEmpty());
}

TEST_F(conversions, equal_dtypes_and_integers_explain_no_error) {
  save("a", {vector_of("i", dtype::i32, {1000}), vector_of("w", dtype::bf16, {1, 1, 1, 1, 1, 1, 1, 256})});
  save("b", {vector_of("i", dtype::i64, {1001}), vector_of("w", dtype::bf16, {1.0078125, 1, 1, 1, 1, 1, 1, 256})});
  EXPECT_THAT(failing("a b --allow-rounding"), ElementsAre("i", "w"));
  EXPECT_THAT(failing("a b --max-rel-l2 0.0001"), ElementsAre("i"));
  EXPECT_THAT(failing("a b --max-rel-l2 0"), ElementsAre("i", "w"));
}

TEST_F(conversions, no_tolerance_passes_a_new_infinity_or_a_missing_weight) {
  using reference::inf;
  save("a", {vector_of("big", dtype::f32, {1, 1e6}), vector_of("lost", dtype::f32, {1}),
             vector_of("mask", dtype::f32, {0.1, -inf}), vector_of("zeros", dtype::f32, {0})});
  save("b", {vector_of("big", dtype::f16, {1, inf}), vector_of("mask", dtype::f16, {0.1, -inf}),
             vector_of("zeros", dtype::f16, {1})});
  for (std::string const terms : {"--allow-rounding", "--max-rel-l2 1e9"})
    EXPECT_THAT(failing("a b " + terms), ElementsAre("lost", "big", "zeros")) << terms;
}

TEST_F(conversions, quantization_explains_outliers_and_underflow_but_no_damage) {
  shape const dims{600, 256};
  std::vector<double> values = bell_shaped(dims[0] * dims[1], 3);
  for (std::size_t at = 5; at < values.size(); at += 32) values[at] = 4;
  std::fill_n(values.begin(), 256, 0x1p-60);
  save("a", {shaped("w", dims, values)});
  save_q8_0("b", dims, values);
  EXPECT_THAT(run(R"({"op": "diff", "inputs": ["a", "b"]})")["worse_than_expected"].texts(), ElementsAre("w"));
  EXPECT_THAT(headline("a b"), testing::StartsWith("Same weights, within quantization error"));
  EXPECT_THAT(failing("a b --allow-rounding"), IsEmpty());
  for (double const factor : {0.0, 0.5, 2.0, -1.0}) {
    std::vector<double> damaged = values;
    for (std::size_t i = 0; i < 32; ++i) damaged[300 * 256 + 64 + i] *= factor;
    save_q8_0("b", dims, damaged);
    EXPECT_THAT(failing("b a --allow-rounding"), ElementsAre("w")) << factor;
    EXPECT_THAT(to_json(read_json("failing.json")["failures"]), HasSubstr("row 300, column 64"));
  }
}

TEST_F(conversions, a_lost_row_is_found_with_no_option_wherever_tiles_end) {
  shape const dims{1500, 100};
  std::vector<double> const codes = bell_shaped(dims[0] * dims[1], 7, 100);
  std::vector<double> weights = codes;
  for (double& x : weights) x /= 1024;
  save("base", {shaped("fc.weight", dims, weights)});
  // The first tile ends inside the second piece of row 655.
  for (int const row : {-1, 0, 654, 655, 656, 1499}) {
    std::vector<double> damaged = codes;
    if (row >= 0) std::fill_n(damaged.begin() + std::ptrdiff_t{100} * row, 100, 0);
    save("fp8", {{"fc.weight", dtype::f8_e4m3, dims, reference::encode(dtype::f8_e4m3, damaged)},
                 shaped("fc.weight_scale", {}, {1.0 / 1024})});
    EXPECT_THAT(headline("base fp8"), testing::StartsWith(row < 0 ? "Same weights" : "Different")) << row;
    EXPECT_EQ(failing("fp8 base --allow-rounding").empty(), row < 0);
    if (row < 0) continue;
    EXPECT_THAT(to_json(read_json("failing.json")["failures"]), HasSubstr(formatted("row {}, column 0", row)));
  }
}

TEST_F(conversions, rounding_is_judged_in_one_read) {
  shape const dims{600, 256};
  std::vector<double> values = bell_shaped(dims[0] * dims[1], 8);
  save("a", {shaped("w", dims, values)});
  save("half", {{"w", dtype::f16, dims, reference::encode(dtype::f16, values)}});
  save_q8_0("q8_0", dims, values);
  for (auto const& [other, bytes_of_32] : {std::pair{"half", 64}, {"q8_0", 34}}) {
    for (double const atol : {0.0, 1e-9}) {
      write("jobs.json", to_json(object{{"jobs", array{object{{"op", "diff"},
                                                              {"inputs", array{"a", other}},
                                                              {"check", true},
                                                              {"allow_rounding", true},
                                                              {"atol", atol}}}}}));
      EXPECT_EQ(shell("gpudiff --manifest jobs.json").exit_status, 0);
      EXPECT_EQ(number(read_json("gpudiff-out/summary.json")["bytes_read"]), values.size() / 32 * (128 + bytes_of_32));
    }
  }
}

TEST_F(conversions, a_quantized_fine_tune_is_not_its_base) {
  shape const dims{600, 256};
  std::vector<double> values = bell_shaped(dims[0] * dims[1], 4);
  save("a", {shaped("w", dims, values)});
  std::vector<double> const tuning = bell_shaped(values.size(), 5, 0.05 * 0.015);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += tuning[i];
  save_q8_0("b", dims, values);
  EXPECT_THAT(headline("a b"), testing::StartsWith("Different"));
  EXPECT_THAT(failing("a b --allow-rounding"), ElementsAre("w"));
}

TEST_F(conversions, scaled_fp8_is_compared_decoded_and_its_copy_is_identical) {
  std::vector<double> const codes = bell_shaped(64, 6, 100);
  std::vector<double> weights = codes;
  for (double& x : weights) x /= 1024;
  save("base", {shaped("fc.weight", {2, 32}, weights)});
  save("fp8", {{"fc.weight", dtype::f8_e4m3, {2, 32}, reference::encode(dtype::f8_e4m3, codes)},
               shaped("fc.weight_scale", {}, {1.0 / 1024}),
               shaped("fc.input_scale", {}, {3})});
  EXPECT_THAT(failing("base fp8 --allow-rounding"), IsEmpty());
  value const report = read_json("failing.json");
  EXPECT_EQ(report["mismatched"].items().at(0)["b"]["dtype"].text(), "F8_E4M3");
  EXPECT_EQ(report["alignment"].items().at(1)["rule"].text(), "fp8_scale");
  EXPECT_THAT(headline("fp8 fp8"), testing::StartsWith("Identical: 2 tensors"));
  EXPECT_THAT(failing("base fp8 --allow-rounding --align none"),
              ElementsAre("fc.input_scale", "fc.weight_scale", "fc.weight"));
}

TEST_F(conversions, an_unknown_quantization_is_not_compared) {
  save("base", {shaped("fc.weight", {1, 2}, {1, 2})});
  save("odd/model.safetensors", {vector_of("fc.codes", dtype::u8, {1, 2})});
  write("odd/config.json", R"({"quantization_config": {"quant_method": "novel"}})");
  for (std::string const other : {"base", "odd"}) {
    value const report = run(R"({"op": "diff", "check": true, "inputs": [")" + other + R"(", "odd"]})", 1);
    EXPECT_THAT(report["not_compared"].texts(), ElementsAre("fc.codes"));
    EXPECT_THAT(report["only_in_b"].items(), IsEmpty());
  }
}

TEST(diff_verdict, nothing_is_clean_over_unread_weights) {
  comparison agreeing;
  agreeing.unread = {"ema in A"};
  for (bool const structure_only : {false, true}) {
    agreeing.structure_only = structure_only;
    EXPECT_EQ(agreeing.identical(), false);
    EXPECT_EQ(has_same_weights(agreeing), false);
    EXPECT_THAT(verdict_of(agreeing), AllOf(testing::StartsWith("Incomplete"), HasSubstr("not read: ema in A")));
    EXPECT_EQ(failures_of(agreeing, {.allow_rounding = true, .max_rel_l2 = 9}).size(), 1);
  }
}

TEST_F(conversions, a_file_with_an_unread_part_agrees_with_itself_only_under_a_root) {
  write("m", read_file(GPUDIFF_SOURCE_DIR "/tests/fixtures/torch/zip_protocol2.ckpt"));
  EXPECT_THAT(failing("m m --allow-rounding"), testing::IsSupersetOf({"ema in A", "ema in B"}));
  EXPECT_THAT(failing("m m --allow-rounding --root ema"), IsEmpty());
}

TEST_F(conversions, settings_that_differ_are_listed_less_versions_paths_and_renamings) {
  for (std::string const folder : {"a", "b", "bare"})
    save(folder + "/model.safetensors", {vector_of("w", dtype::f32, {1})});
  write("a/config.json", R"({"rope_theta": 10000, "rope_scaling": null, "torch_dtype": "float32", "eps": 1,
      "transformers_version": "4", "_name_or_path": "/a", "vision": {"drop_path": 0.1, "sizes": [1, 2]}})");
  write("b/config.json", R"({"rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}, "dtype": "float32",
      "eps": 1.0, "transformers_version": "5", "_name_or_path": "/b", "vision": {"sizes": [1, 3]}})");
  value const report = run(R"({"op": "diff", "inputs": ["a", "b"], "check": true})", 1);
  EXPECT_FALSE(report["identical"].is_true());
  EXPECT_EQ(to_json(report["config"]),
            R"([{"key":"rope_theta","a":10000,"b":5e+05,"changes_output":true},)"
            R"({"key":"vision.drop_path","a":0.1,"b":null,"changes_output":false},)"
            R"({"key":"vision.sizes","a":[1,2],"b":[1,3],"first_difference":1,"changes_output":true}])");
  EXPECT_THAT(failing("a b --allow-rounding"), ElementsAre("rope_theta", "vision.sizes"));
  EXPECT_THAT(failing("a b --allow-rounding --weights-only"), IsEmpty());
  EXPECT_THAT(headline("a b"), HasSubstr("settings differ: rope_theta"));
  EXPECT_THAT(failing("a b --same-config"), ElementsAre("rope_theta", "vision.drop_path", "vision.sizes"));
  EXPECT_THAT(failing("a a --same-config"), IsEmpty());
  EXPECT_THAT(failing("a bare --same-config"), ElementsAre("config.json"));
}

TEST_F(conversions, tensors_near_zero_and_counters_do_not_lead_and_a_new_nan_opens_the_text) {
  save("a", {vector_of("bias", dtype::f32, {1e-6, 1e-6}), vector_of("steps", dtype::i64, {1}),
             vector_of("w", dtype::f32, {1, 1})});
  save("b", {vector_of("bias", dtype::f32, {-1e-6, 5e-6}), vector_of("steps", dtype::i64, {900}),
             vector_of("w", dtype::f32, {1, 1.01})});
  std::string const text = shell("gpudiff diff a b").out;
  EXPECT_LT(text.find("\n  w "), text.find("\n  bias "));
  EXPECT_LT(text.find("\n  bias "), text.find("\n  steps "));
  EXPECT_THAT(headline("a b"), Not(HasSubstr("NaN")));
  save("c", {vector_of("w", dtype::f32, {1, reference::nan})});
  EXPECT_THAT(headline("a c"), HasSubstr("1 value NaN or infinite"));
}

TEST_F(conversions, a_bare_hub_id_gets_a_hint) {
  EXPECT_THAT(shell("gpudiff inspect google/t5-v1.1").err, HasSubstr("hf://google/t5-v1.1"));
  EXPECT_THAT(shell("gpudiff inspect runs/a.safetensors").err, Not(HasSubstr("hf://")));
}

TEST_F(conversions, other_spellings_of_a_name_pair) {
  EXPECT_EQ(rules_for("q.lora_A.default.weight", "q.lora_A.weight"), "adapter_name");
  EXPECT_EQ(rules_for("e.lora_embedding_A", "e.lora_embedding_A.default"), "adapter_name");
  EXPECT_EQ(rules_for("q.lora_magnitude_vector.default.weight", "q.lora_magnitude_vector"), "adapter_name");
  EXPECT_EQ(rules_for("head.modules_to_save.default.bias", "module.head.bias"), "adapter_name wrapper_prefix");
  EXPECT_EQ(rules_for("c.parametrizations.weight.original0", "c.weight_g"), "parametrization");
  EXPECT_EQ(rules_for("weight_v", "parametrizations.weight.original1"), "parametrization");
  EXPECT_EQ(rules_for("params.body.weight", "body.weight"), "wrapper_prefix");
  EXPECT_THAT(headline("a b"), testing::StartsWith("Same weights, after alignment"));
}

TEST_F(conversions, a_component_pairs_with_the_one_part_that_it_fits) {
  auto const part = [](std::string const& prefix, std::vector<double> const& values) {
    return std::vector{vector_of(prefix + "x.bias", dtype::f32, values), vector_of(prefix + "y", dtype::f32, values)};
  };
  std::vector<test_tensor> whole = part("first.", {1});
  for (test_tensor const& entry : part("second.inner.", {1, 2})) whole.push_back(entry);
  save("whole", whole);
  save("part", part("", {1, 2}));
  value const report = run(R"({"op": "diff", "inputs": ["whole", "part"], "check": true})", 1);
  EXPECT_THAT(names_in(report["tensors"]), ElementsAre("second.inner.x.bias", "second.inner.y"));
  EXPECT_THAT(names_in(report["only_in_a"]), ElementsAre("first.x.bias", "first.y"));
  run(R"({"op": "diff", "inputs": ["part", "whole"], "check": true, "exclude": "first.*"})");
  for (test_tensor const& entry : part("third.", {3, 4})) whole.push_back(entry);
  save("whole", whole);
  value const ambiguous = run(R"({"op": "diff", "inputs": ["part", "whole"]})");
  EXPECT_THAT(ambiguous["tensors"].items(), IsEmpty());
  EXPECT_THAT(ambiguous["warnings"].texts().at(0), HasSubstr("second.inner., third."));
}

TEST_F(conversions, fused_experts_pair_with_separate_ones_in_either_order) {
  std::string const separate = "model.layers.0.block_sparse_moe.";
  std::vector<test_tensor> saved{shaped(separate + "gate.weight", {2, 1}, {0, 1})};
  for (double const e : {0, 1}) {
    std::string const expert = separate + (e == 0 ? "experts.0" : "experts.1");
    saved.push_back(shaped(expert + ".w1.weight", {2, 1}, {4 * e + 1, 4 * e + 2}));
    saved.push_back(shaped(expert + ".w3.weight", {2, 1}, {4 * e + 3, 4 * e + 4}));
    saved.push_back(shaped(expert + ".w2.weight", {1, 2}, {2 * e + 9, 2 * e + 10}));
  }
  save("saved", saved);
  auto const save_live = [&](double seventh) {
    save("live", {shaped("model.layers.0.mlp.gate.weight", {2, 1}, {0, 1}),
                  shaped("model.layers.0.mlp.experts.gate_up_proj", {2, 4, 1}, {1, 2, 3, 4, 5, 6, seventh, 8}),
                  shaped("model.layers.0.mlp.experts.down_proj", {2, 1, 2}, {9, 10, 11, 12})});
  };
  save_live(7);
  EXPECT_THAT(failing("saved live --same-dtypes"), IsEmpty());
  EXPECT_THAT(failing("live saved --same-dtypes"), IsEmpty());
  save_live(0);
  EXPECT_THAT(failing("saved live --same-dtypes"), ElementsAre(separate + "experts.1.w3.weight"));
  EXPECT_THAT(failing("live saved --same-dtypes"), ElementsAre("model.layers.0.mlp.experts.gate_up_proj"));
  saved.pop_back();
  save("saved", saved);
  EXPECT_THAT(names_in(run(R"({"op": "diff", "inputs": ["saved", "live"]})")["only_in_b"]),
              ElementsAre("model.layers.0.mlp.experts.down_proj"));
}

}  // namespace
}  // namespace gpudiff
