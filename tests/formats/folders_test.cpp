#include "ops/framework/model_cache.hpp"
#include "tests/support/fixture_workspace.hpp"

namespace gpudiff {
namespace {

class model_folders : public fixture_workspace {
 protected:
  model_folders() : fixture_workspace{"sharded"} {}

  test_tensor const first_ = vector_of("first", dtype::f32, {1});
  test_tensor const second_ = vector_of("second", dtype::f32, {2});
};

TEST_F(model_folders, the_single_file_wins_over_an_index_with_a_warning) {
  EXPECT_THAT(messages_of(open(".")), IsEmpty());
  save("model.safetensors", {first_});
  write("model.safetensors.index.json", R"({"weight_map": {"first": "gone.safetensors"}})");
  EXPECT_THAT(contents("."), ElementsAre(first_));
  EXPECT_THAT(messages_of(open(".")), ElementsAre(AllOf(HasSubstr(" model.safetensors.index.json"),
                                                        HasSubstr("pytorch_model.bin.index.json"))));
  save("copy/model.safetensors", {first_});
  run(R"({"op": "diff", "inputs": [".", "copy"], "check": true})");
}

TEST_F(model_folders, training_state_variants_and_an_index_of_the_file_itself_are_no_rivals) {
  save("m/model.safetensors", {first_});
  save("m/model.fp16.safetensors", {first_});
  write("m/model.safetensors.index.json", R"({"weight_map": {"first": "model.safetensors"}})");
  write("m/optimizer.pt", "");
  write("m/global_step5/mp_rank_00_model_states.pt", "");
  EXPECT_THAT(messages_of(open("m")), IsEmpty());
  EXPECT_THAT(unread("m"), ElementsAre("global_step5", "model.fp16.safetensors", "optimizer.pt"));
}

TEST_F(model_folders, config_json_may_name_the_weights) {
  save("m/model.safetensors", {first_});
  write("m/config.json", R"({"transformers_weights": "other.safetensors"})");
  EXPECT_THAT(failure(errc::corrupt_file, "m"), HasSubstr("other.safetensors, which is missing"));
  save("m/other.safetensors", {second_});
  EXPECT_THAT(contents("m"), ElementsAre(second_));
  EXPECT_THAT(messages_of(open("m")), ElementsAre(HasSubstr("also holds model.safetensors")));
  write("m/config.json", R"({"transformers_weights": "../m/other.safetensors"})");
  EXPECT_THAT(failure(errc::corrupt_file, "m"), HasSubstr("outside its folder"));
}

TEST_F(model_folders, a_pipeline_is_checked_against_its_index) {
  save("m/vae/diffusion_pytorch_model.safetensors", {first_});
  write("m/modular_model_index.json", R"({"vae": ["diffusers", "AutoencoderKL", {"repo": "a/b"}],
                                          "unet": ["diffusers", "UNet2DModel", {"repo": "a/b"}]})");
  EXPECT_THAT(unread("m"), ElementsAre("unet!"));
  write("m/model_index.json", R"({"_class_name": "P", "safety_checker": [null, null], "sizes": [1, 2],
      "tokenizer_2": ["transformers", "T5TokenizerFast"], "unet": ["diffusers", "UNet2DModel"]})");
  EXPECT_THAT(failure(errc::corrupt_file, "m"), HasSubstr("'unet', but its folder is missing"));
  write("m/unet/config.json", "{}");
  EXPECT_THAT(failure(errc::corrupt_file, "m"), HasSubstr("'unet', but its folder has no weights"));
  write("m/unet/model.onnx", "");
  EXPECT_THAT(failure(errc::corrupt_file, "m"), HasSubstr("model.onnx: the file is empty"));
  save("m/unet/diffusion_pytorch_model.safetensors", {second_});
  EXPECT_THAT(messages_of(open("m")),
              ElementsAre(HasSubstr("vae: model_index.json does not name it, so it was not read")));
  EXPECT_THAT(unread("m"), ElementsAre("unet.model.onnx", "vae"));
  EXPECT_GT(open_checkpoint(path("m"), {.parts = part_choice::stored}).tensors.size(), open("m").tensors.size());
}

TEST_F(model_folders, settings_belong_to_folders_indexes_and_files_with_the_usual_names) {
  write("config.json", "{}");
  for (char const* name : {"model.safetensors", "model.fp16.safetensors", "lora.safetensors"}) save(name, {first_});
  for (char const* name : {".", "pytorch_model.bin.index.json", "pytorch_model-00001-of-00002.bin", "model.safetensors",
                           "model.fp16.safetensors"}) {
    EXPECT_EQ(open(name).settings.size(), 1) << name;
  }
  EXPECT_THAT(open("lora.safetensors").settings, IsEmpty());
}

TEST_F(model_folders, the_cache_notices_new_and_changed_settings) {
  model_cache cache;
  auto const without = cache.open(root_, {}).stored;
  EXPECT_EQ(cache.open(root_, {}).stored, without);
  for (int const theta : {1, 500}) {
    write("config.json", formatted(R"({{"rope_theta": {}}})", theta));
    EXPECT_EQ(number(cache.open(root_, {}).stored->settings.at(0).content["rope_theta"]), theta);
  }
}

TEST_F(model_folders, metadata_that_the_safetensors_library_refuses_is_warned_of) {
  save("numbers.safetensors", {first_}, R"({"step": 1, "name": "x"})");
  EXPECT_THAT(messages_of(open("numbers.safetensors")), ElementsAre(HasSubstr("metadata has no string for 'step';")));
}

}  // namespace
}  // namespace gpudiff
