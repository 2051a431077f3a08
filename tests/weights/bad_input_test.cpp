#include "core/text.hpp"
#include "tests/support/packed_fixtures.hpp"

namespace gpudiff {
namespace {

class bad_packed_input : public packed_workspace {
 protected:
  /// Changes the stored tensor whose name ends in `part`. Every op that decodes must then refuse the model.
  template <typename Change>
  void expect_refused(std::string const& fixture, std::string const& part, Change const& change) const {
    SCOPED_TRACE(fixture + " " + part);
    std::string const file = fixture + "/model/model.safetensors";
    std::string const sound = read(file);
    std::vector<test_tensor> tensors = load(file);
    auto const damaged = std::find_if(tensors.begin(), tensors.end(), [&](test_tensor const& entry) {
      return entry.name.ends_with(part) && entry.name != "norm.weight";
    });
    ASSERT_NE(damaged, tensors.end());
    change(*damaged);
    save(file, tensors);
    // When two parts disagree either may be the wrong one, so the message need only name their module.
    std::string const module = damaged->name.substr(0, damaged->name.size() - part.size());
    for (char const* job : {R"({"op": "cast", "inputs": "NAME/model", "dtype": "f32", "output": "out.safetensors"})",
                            R"({"op": "diff", "inputs": ["NAME/expected.safetensors", "NAME/model"]})",
                            R"({"op": "stats", "inputs": "NAME/model", "decode": true})"}) {
      EXPECT_THAT(refusal(replace_all(job, "NAME", fixture)), AllOf(HasSubstr(fixture + "/model"), HasSubstr(module)));
    }
    EXPECT_FALSE(exists("out.safetensors"));
    shell("rm -f out.safetensors");
    write(file, sound);
  }

  static auto resized(shape const& dims) {
    return [dims](test_tensor& entry) {
      entry.dims = dims;
      entry.bytes.resize(bytes_of(entry.type, element_count(dims)));
    };
  }

  static auto with_last_value(double last) {
    return [last](test_tensor& entry) {
      std::vector<double> values = entry.values();
      values.back() = last;
      entry.bytes = reference::encode(entry.type, values);
    };
  }
};

TEST_F(bad_packed_input, a_scale_or_zero_point_of_the_wrong_shape) {
  expect_refused("gptq_4", ".scales", resized({3, 31}));
  expect_refused("gptq_4", ".scales", resized({32, 3}));
  expect_refused("gptq_4", ".qzeros", resized({2, 4}));
  expect_refused("awq", ".scales", resized({2, 24}));
  expect_refused("awq", ".qzeros", resized({1, 4}));
  expect_refused("bnb_nf4", ".weight.absmax", resized({19}));
  expect_refused("bnb_nf4", ".weight.quant_map", resized({15}));
  expect_refused("bnb_nf4_double", ".weight.nested_absmax", resized({1}));
  expect_refused("bnb_nf4_double", ".weight.nested_quant_map", resized({255}));
  expect_refused("bnb_int8", ".SCB", resized({19}));
  expect_refused("ct_w4a16", ".weight_scale", resized({19, 3}));
  expect_refused("ct_w4a16_asym", ".weight_zero_point", resized({2, 3}));
  expect_refused("ct_w8a8", ".weight_scale", resized({19, 1}));
  expect_refused("ct_fp8_channel", ".weight_scale", resized({21, 1}));
  expect_refused("ct_fp8_tensor", ".weight_scale", resized({0}));
  expect_refused("ct_nvfp4", ".weight_global_scale", resized({0}));
  expect_refused("ct_mxfp4", ".weight_scale", resized({20, 2}));
  expect_refused("fp8_blocks", ".weight_scale_inv", resized({3, 7}));
  expect_refused("modelopt_nvfp4", ".weight_scale", resized({18, 4}));
  expect_refused("gpt_oss", "_scales", resized({3, 8, 2}));
  expect_refused("mlx_4", ".scales", resized({6, 4}));
  expect_refused("mlx_4", ".biases", resized({7, 2}));
}

TEST_F(bad_packed_input, a_group_index_out_of_range) {
  for (char const* fixture : {"gptq_4", "gptq_desc_act"}) {
    for (int const group : {3, -1, 2147483647}) expect_refused(fixture, ".g_idx", with_last_value(group));
    expect_refused(fixture, ".g_idx", resized({95}));
  }
}

TEST_F(bad_packed_input, codes_that_are_too_few) {
  expect_refused("gptq_3", ".qweight", resized({8, 32}));
  expect_refused("gptq_4", ".qweight", resized({11, 32}));
  expect_refused("awq", ".qweight", resized({96, 3}));
  expect_refused("bnb_nf4", ".weight", resized({639, 1}));
  expect_refused("bnb_nf4_in_bf16", ".weight", resized({319, 1}));
  expect_refused("ct_w4a16", ".weight_packed", resized({20, 11}));
  expect_refused("ct_w4a16", ".weight_shape", with_last_value(1e18));
  expect_refused("ct_nvfp4", ".weight_packed", resized({19, 48}));
  expect_refused("gpt_oss", "_blocks", resized({3, 8, 2, 16}));
  expect_refused("mlx_4", ".weight", resized({7, 15}));
}

TEST_F(bad_packed_input, a_quant_state_that_is_no_json) {
  expect_refused("bnb_nf4", ".weight.quant_state.bitsandbytes__nf4", resized({40}));
}

}  // namespace
}  // namespace gpudiff
