#include "tests/support/audit_workspace.hpp"

namespace gpudiff {
namespace {

class packed_audits : public audit_workspace {
 protected:
  packed_audits() {
    for (unsigned step = 1; step <= 6; ++step) put_packed(step, 1, 1);
  }

  /// Scaled FP8, with the first matrix's codes and scale multiplied by these.
  void put_packed(unsigned step, double of_codes, double of_scale) const {
    std::vector<test_tensor> tensors;
    for (std::vector<double> codes : trained(step)) {
      std::string const name = formatted("layers.{}.weight", tensors.size() / 2);
      for (double& code : codes) code *= 2048 * (tensors.empty() ? of_codes : 1);
      tensors.push_back(vector_of(name + "_scale", dtype::f32, {(tensors.empty() ? of_scale : 1) / 2048}));
      tensors.push_back({name, dtype::f8_e4m3, {32, 32}, reference::encode(dtype::f8_e4m3, codes)});
    }
    save(formatted("run/step-{}.safetensors", step), tensors);
  }
};

TEST_F(packed_audits, a_wrong_scale_spoils_its_weight) {
  EXPECT_EQ(letters("run", 0), "gggggg");
  for (double const factor : {0, 100}) {
    put_packed(6, 1, factor);
    value const report = audited("run", 1);
    EXPECT_EQ(report["first_bad"].text(), "run/step-6.safetensors");
    EXPECT_THAT(each(report["findings"], "tensor"), testing::Contains("layers.0.weight")) << factor;
  }
}

TEST_F(packed_audits, codes_and_a_scale_that_cancel_are_no_change) {
  put_packed(6, 1.0 / 16, 16);
  EXPECT_EQ(letters("run", 0), "gggggg");
}

TEST_F(packed_audits, go_on_from_a_history_of_codes_and_scales_without_a_false_alarm) {
  // Like format 2, a quantization that is not known gives figures of the stored tensors.
  auto const add_save = [&](unsigned step, char const* config) {
    shell(formatted("mkdir -p old/step-{0}; cp run/step-{0}.safetensors old/step-{0}/model.safetensors", step));
    write(formatted("old/step-{}/config.json", step), config);
  };
  for (unsigned step = 1; step <= 4; ++step) add_save(step, R"({"quantization_config": {"quant_method": "new"}})");
  EXPECT_EQ(letters("old --resume", 0), "gggg");
  shell(R"(rm -r old/*; sed -i 's/"format":4/"format":2/' gpudiff-out/.gpudiff/audit/*/step*)");
  for (unsigned step = 5; step <= 6; ++step) add_save(step, "{}");
  EXPECT_THAT(audited("old --resume", 0)["warnings"].texts(), ElementsAre(HasSubstr("an older gpudiff")));
  EXPECT_THAT(audited("old --resume", 0)["warnings"].texts(), IsEmpty());
  put_packed(7, 1, 0);
  add_save(7, "{}");
  EXPECT_EQ(letters("old --resume", 1), "ggb");
}

TEST_F(packed_audits, a_scale_that_does_not_fit_is_damage) {
  save("run/step-7.safetensors",
       {sample_tensor("w.weight", dtype::f8_e4m3, {4, 4}, 1), sample_tensor("w.weight_scale", dtype::f32, {3}, 2)});
  EXPECT_THAT(each(audited("run", 1)["findings"], "rule"), ElementsAre("unreadable"));
}

}  // namespace
}  // namespace gpudiff
