#include "core/text.hpp"
#include "tests/support/packed_fixtures.hpp"

namespace gpudiff {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::UnorderedElementsAreArray;

/// What ops do with the tensors that a packed model stores.
class stored_tensors : public packed_workspace {
 protected:
  /// Parsed without the product's reader, but for the GGUF fixtures, whose three names follow from the weight's.
  [[nodiscard]] std::vector<std::string> stored_names(std::string const& fixture) const {
    bool const is_gguf = exists(fixture + "/model/model.gguf");
    std::vector<std::string> names;
    for (test_tensor const& entry : load(fixture + (is_gguf ? "/expected.safetensors" : "/model/model.safetensors"))) {
      names.push_back(entry.name);
      if (is_gguf && entry.dims.size() > 1) names.push_back(replace_all(entry.name, ".weight", ".scale"));
    }
    return names;
  }

  [[nodiscard]] value only_model(std::string const& op, std::string const& input) const {
    return run(formatted(R"({{"op": "{}", "inputs": "{}"}})", op, input))["models"].items().at(0);
  }

  void declare(std::string const& fixture, std::string const& quantization) const {
    write(fixture + "/model/config.json", R"({"quantization_config": )" + quantization + "}");
  }
};

TEST_F(stored_tensors, inspect_lists_them_and_adds_the_quantization) {
  for_each_fixture([&](std::string const& fixture) {
    value const packed = only_model("inspect", fixture + "/model");
    EXPECT_THAT(names_in(packed["tensors"]), UnorderedElementsAreArray(stored_names(fixture)));
    EXPECT_FALSE(packed["quantization"].is_null());
    EXPECT_TRUE(only_model("inspect", fixture + "/expected.safetensors")["quantization"].is_null());
  });
}

TEST_F(stored_tensors, stats_measures_them_and_names_the_flag_that_decodes) {
  for_each_fixture([&](std::string const& fixture) {
    value const report = run(formatted(R"({{"op": "stats", "inputs": "{}/model"}})", fixture));
    EXPECT_THAT(names_in(report["models"].items().at(0)["tensors"]), UnorderedElementsAreArray(stored_names(fixture)));
    EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("--decode")));
  });
}

TEST_F(stored_tensors, fingerprint_and_diff_without_alignment_stay_on_them) {
  for_each_fixture([&](std::string const& fixture) {
    auto const are_the_stored_names = UnorderedElementsAreArray(stored_names(fixture));
    EXPECT_THAT(names_in(only_model("fingerprint", fixture + "/model")["tensors"]), are_the_stored_names);
    value const report =
        run(formatted(R"({{"op": "diff", "inputs": ["{0}/model", "{0}/model"], "align": "none"}})", fixture));
    EXPECT_THAT(names_in(report["tensors"]), are_the_stored_names);
  });
}

TEST_F(stored_tensors, cast_without_a_dtype_and_an_exact_delta_keep_their_bytes) {
  for_each_fixture([&](std::string const& fixture) {
    if (exists(fixture + "/model/model.gguf")) return;  // No other container holds its blocks.
    command_result const done = shell("cd " + fixture + R"( &&
        gpudiff cast model -o copy.safetensors &&
        gpudiff delta expected.safetensors model --exact -o delta.safetensors &&
        gpudiff apply expected.safetensors delta.safetensors -o rebuilt.safetensors)");
    ASSERT_EQ(done.exit_status, 0) << done.err;
    auto const stored = by_name(fixture + "/model/model.safetensors");
    EXPECT_TRUE(by_name(fixture + "/copy.safetensors") == stored);
    EXPECT_TRUE(by_name(fixture + "/rebuilt.safetensors") == stored);
  });
}

TEST_F(stored_tensors, cast_never_rounds_a_scale_or_an_alpha) {
  // No narrow type holds these, and the scales lie below the least FP8 value.
  std::vector<test_tensor> const exact{{"lora_unet_fc.alpha", dtype::f32, {}, reference::encode(dtype::f32, {257.3})},
                                       vector_of("fc.input_scale", dtype::f32, {0.000123}),
                                       vector_of("attn.k_scale", dtype::f32, {0.000321})};
  std::vector<test_tensor> tensors{
      sample_tensor("lora_unet_fc.lora_down.weight", dtype::f32, {2, 4}, 1),
      sample_tensor("lora_unet_fc.lora_up.weight", dtype::f32, {4, 2}, 2),
      {"fc.weight", dtype::f8_e4m3, {2, 2}, reference::encode(dtype::f8_e4m3, {448, -3, 0.5, 20})},
      vector_of("fc.weight_scale", dtype::f32, {0.000234})};
  tensors.insert(tensors.end(), exact.begin(), exact.end());
  save("m", tensors);
  for (dtype const type : {dtype::bf16, dtype::f16, dtype::f8_e4m3}) {
    SCOPED_TRACE(name_of(type));
    run(formatted(R"({{"op": "cast", "inputs": "m", "dtype": "{}", "output": "out.safetensors"}})",
                  lower_case(name_of(type))));
    EXPECT_THAT(load("out.safetensors"), IsSupersetOf(exact));
    auto const written = by_name("out.safetensors");
    EXPECT_EQ(written.at("lora_unet_fc.lora_up.weight").type, type);
    // The scale is either applied and gone, or kept as it was.
    double const scale = written.contains("fc.weight_scale") ? written.at("fc.weight_scale").values().at(0) : 1;
    std::vector<double> const codes = tensors[2].values();
    for (std::size_t i = 0; i < codes.size(); ++i)
      EXPECT_NEAR(written.at("fc.weight").values().at(i) * scale / 0.000234, codes[i], std::abs(codes[i]) / 256);
  }
}

TEST_F(stored_tensors, a_declared_unknown_quantization_is_named_and_not_compared) {
  struct unknown {
    std::string fixture, quantization, name;
  };
  for (unknown const& given :
       {unknown{"gptq_4", R"({"quant_method": "brand-new", "bits": 4})", "brand-new"},
        unknown{"gptq_4", R"({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"})", "marlin"},
        unknown{"awq", R"({"quant_method": "awq", "bits": 4, "version": "gemv"})", "gemv"}}) {
    SCOPED_TRACE(given.name);
    declare(given.fixture, given.quantization);
    value const report =
        run(formatted(R"({{"op": "diff", "inputs": ["{0}/model", "{0}/model"], "check": true}})", given.fixture), 1);
    EXPECT_THAT(report["warnings"].texts(), Contains(HasSubstr(given.name)));
    EXPECT_THAT(report["not_compared"].texts(), Contains("model.layers.0.mlp.down_proj.qweight"));
    EXPECT_THAT(names_in(report["tensors"]), Contains("norm.weight"));
    EXPECT_FALSE(report["identical"].is_true());
    value const inspected = run(formatted(R"({{"op": "inspect", "inputs": "{}/model"}})", given.fixture));
    EXPECT_THAT(inspected["warnings"].texts(), Contains(HasSubstr(given.name)));
    EXPECT_EQ(inspected["models"].items().at(0)["quantization"]["not_decoded"].texts(), report["not_compared"].texts());
  }
}

TEST_F(stored_tensors, gptq_widths_that_are_stored_in_planes_are_not_compared) {
  save("m", {sample_tensor("fc.qweight", dtype::i32, {5, 32}, 1), sample_tensor("fc.qzeros", dtype::i32, {1, 5}, 2),
             sample_tensor("fc.scales", dtype::f16, {1, 32}, 3)});
  value const report = run(R"({"op": "diff", "inputs": ["m", "m"], "check": true})", 1);
  EXPECT_THAT(report["warnings"].texts(), Contains(HasSubstr("GPTQ of 5 bits")));
  EXPECT_THAT(report["not_compared"].texts(), ElementsAre("fc.qweight", "fc.qzeros", "fc.scales"));
}

}  // namespace
}  // namespace gpudiff
