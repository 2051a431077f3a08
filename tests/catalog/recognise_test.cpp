#include "catalog/recognise.hpp"

#include "catalog/family.hpp"
#include "catalog/metric.hpp"
#include "catalog/pruning.hpp"
#include "models/model.hpp"
#include "tests/support/diffusion_models.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::Contains;

std::vector<std::string> const sd_v1{"UNET-v1-SD", "VAE-v1-SD", "CLIP-v1-SD"};

std::string verdict_of(checkpoint const& index) {
  recognition const found = recognise(index, builtin_catalog());
  return found.verdict != nullptr ? found.verdict->name : "none";
}

checkpoint without(checkpoint index, std::string const& suffix) {
  EXPECT_EQ(std::erase_if(index.tensors, [&](tensor const& entry) { return entry.name.ends_with(suffix); }), 1);
  return index;
}

pruning pruning_of(checkpoint const& index) {
  std::vector<tensor const*> all;
  for (tensor const& entry : index.tensors) all.push_back(&entry);
  return plan_pruning(recognise(index, builtin_catalog()), all, false);
}

TEST(catalog, tables_have_the_published_parameter_counts) {
  for (auto const& [name, parameters] : std::map<std::string, std::uint64_t>{{"UNET-v1-SD", 859'520'964},
                                                                             {"UNET-v1-EMA", 859'520'964},
                                                                             {"UNET-v2-SD", 865'910'724},
                                                                             {"UNET-XL-SD", 2'567'463'684},
                                                                             {"UNET-XL-Refiner", 2'259'526'660},
                                                                             {"VAE-v1-SD", 83'653'863},
                                                                             {"CLIP-v1-SD", 123'060'480 + 77},
                                                                             {"ControlNet-v1-SD", 361'279'120}}) {
    std::uint64_t total = 0;
    for (tensor const& entry : model_of({name}).tensors) total += entry.count();
    EXPECT_EQ(total, parameters) << name;
  }
}

TEST(catalog, whole_models_and_bare_components_are_recognised) {
  EXPECT_EQ(verdict_of(model_of({"UNET-v1-Inpainting", "VAE-v1-SD", "CLIP-v1-NAI", "UNET-v1-EMA"})), "SD-v1");
  EXPECT_EQ(verdict_of(model_of({"UNET-v1-SD", "VAE-v1-SD", "CLIP-v1-SD", "ControlNet-v1-SD"})), "SD-v1-ControlNet");
  EXPECT_EQ(verdict_of(model_of({"UNET-v2-Depth", "VAE-v1-SD", "CLIP-v2-WD", "Depth-v2-SD"})), "SD-v2-Depth");
  EXPECT_EQ(verdict_of(model_of({"UNET-XL-SD", "VAE-v1-SD", "CLIP-XL-SD", "CLIP-XL-AUX-SD"})), "SD-XL");
  EXPECT_EQ(verdict_of(model_of({"LoRA-v1A-UNET", "LoRA-v1-CLIP"})), "LoRA-v1");
  EXPECT_EQ(verdict_of(model_of({}, {{"w", dtype::f32, {1}}})), "none");
  checkpoint bare;
  add_component(bare, "UNET-XL-SD", false);
  EXPECT_EQ(verdict_of(bare), "UNET-XL");
}

TEST(catalog, position_ids_are_optional_but_weights_are_not) {
  EXPECT_EQ(verdict_of(without(model_of(sd_v1), "position_ids")), "SD-v1");
  checkpoint const damaged = without(model_of(sd_v1), "decoder.conv_out.bias");
  EXPECT_EQ(verdict_of(damaged), "UNET-v1-BROKEN");
  std::vector<near_miss> const misses = recognise(damaged, builtin_catalog()).near_misses();
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(std::tie(misses[0].name, misses[0].missing.at(0)),
            std::tuple("VAE-v1-SD", "first_stage_model.decoder.conv_out.bias"));
  EXPECT_EQ(std::tie(misses[1].name, misses[1].missing.at(0)), std::tuple("SD-v1", "VAE-v1"));
}

TEST(catalog, pruning_keeps_markers_and_lora_modules) {
  checkpoint const whole = model_of(sd_v1, {{"v_pred", dtype::f32, {0}},
                                            {"ztsnr", dtype::f32, {0}},
                                            {"betas", dtype::f32, {1000}},
                                            {"junk", dtype::f32, {5}},
                                            {"model_ema.x", dtype::f32, {3}}});
  pruning const plan = pruning_of(whole);
  EXPECT_THAT(names_of(plan.removed), ElementsAre("junk", "model_ema.x"));
  EXPECT_EQ(std::tie(plan.junk_bytes, plan.ema_bytes), std::tuple(20, 12));
  EXPECT_THAT(plan.objections, IsEmpty());
  checkpoint const lora = model_of(
      {"LoRA-v1A-UNET"}, {{"lora_unet_down_blocks_0_resnets_0_conv1.lora_down.weight", dtype::f32, {4, 320, 3, 3}}});
  EXPECT_THAT(pruning_of(lora).removed, IsEmpty());
}

TEST(catalog, pruning_objects_to_what_would_destroy_a_model) {
  EXPECT_THAT(pruning_of(model_of({}, {{"w", dtype::f32, {1}}})).objections, ElementsAre(HasSubstr("unknown")));
  EXPECT_THAT(pruning_of(without(model_of(sd_v1), "decoder.conv_out.bias")).objections, Contains(HasSubstr("broken")));
  checkpoint const with_ema = model_of({"UNET-v1-SD", "VAE-v1-SD", "CLIP-v1-SD", "UNET-v1-EMA"});
  EXPECT_THAT(pruning_of(with_ema).objections, IsEmpty());
  EXPECT_THAT(pruning_of(without(with_ema, "decoder.conv_out.bias")).objections,
              Contains("as EMA-v1 it would lose its UNET-v1-SD"));
  EXPECT_THAT(pruning_of(model_of(sd_v1, {{"motion", dtype::f32, {60'000'000}}})).objections,
              ElementsAre(HasSubstr("over 5%")));
  EXPECT_THAT(pruning_of(model_of(sd_v1, {{"motion", dtype::f32, {50'000'000}}})).objections, IsEmpty());
}

TEST(catalog, families_come_from_telling_names) {
  auto const guess = [](std::vector<std::string> const& names) {
    std::vector<tensor_header> headers;
    headers.reserve(names.size());
    for (std::string const& name : names) headers.push_back({name, dtype::f32, {8, 64}});
    return guess_family(model_of({}, headers), *builtin_catalog());
  };
  EXPECT_EQ(guess({"double_blocks.12.img_attn.qkv.weight"}).family, "flux");
  EXPECT_EQ(guess({"model.layers.3.self_attn.q_proj.weight", "model.layers.3.mlp.gate_proj.weight"}).family, "llama");
  EXPECT_EQ(guess({"unet.add_embedding.linear_1.weight", "unet.down_blocks.1.x"}).family, "sdxl");
  family_guess const lora = guess({"base_model.model.layers.3.self_attn.q_proj.lora_A.weight"});
  EXPECT_EQ(std::tie(lora.family, lora.dialect, lora.ranks.at(0)), std::tuple("lora", "peft", 8));
  EXPECT_EQ(guess({"w"}).family, "");
}

TEST(catalog, codes_follow_the_published_formula) {
  value const& vae = builtin_catalog()->classes["VAE-v1"];
  EXPECT_EQ(code_of(vae, 17870.7051 * 1.29825), 2982);
  EXPECT_EQ(code_of(vae, 17870.7051 * 3.12345), 6234);
  EXPECT_EQ(code_of(vae, reference::nan), std::nullopt);
  EXPECT_EQ(known_as(vae, 2983), "NAI");
  EXPECT_EQ(known_as(vae, 2984), std::nullopt);
}

}  // namespace
}  // namespace gpudiff
