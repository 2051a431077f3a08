#include "formats/pickle/write.hpp"
#include "formats/training_state.hpp"
#include "formats/zip/write.hpp"
#include "tests/support/fixture_workspace.hpp"

namespace gpudiff {
namespace {

class torch_objects : public fixture_workspace {
 protected:
  torch_objects() : fixture_workspace{"objects"} {}
};

TEST_F(torch_objects, arrays_and_the_fields_of_objects_are_tensors) {
  for (char const* name : {"zip_protocol2.pt", "zip_protocol4.pt", "zip_protocol5.pt", "legacy.pt"}) {
    EXPECT_THAT(contents(name), testing::UnorderedElementsAreArray(load("expected.safetensors"))) << name;
    EXPECT_THAT(unread(name), IsEmpty()) << name;
  }
}

TEST_F(torch_objects, an_array_whose_bytes_do_not_fit_its_shape_is_refused) {
  std::string bytes = read("legacy.pt");
  bytes.replace(bytes.find("K\x02K\x03K\x04\x87"), 2, "K\x03");
  write("damaged.pt", bytes);
  EXPECT_THAT(failure(errc::corrupt_file, "damaged.pt"),
              AllOf(HasSubstr("damaged.pt: tensor 'rows'"), HasSubstr("needs 144 bytes")));
}

TEST_F(torch_objects, training_state_is_listed_without_a_warning) {
  EXPECT_THAT(unread("training.pt"), ElementsAre("loss", "lr_scheduler", "opt_g", "rng"));
  EXPECT_THAT(messages_of(open("training.pt")), IsEmpty());
  EXPECT_THAT(unread("training.pt", "."), IsEmpty());
}

TEST_F(torch_objects, a_second_model_is_warned_of_unless_a_root_was_chosen) {
  EXPECT_THAT(unread("two_models.pt"), ElementsAre("best_model!", "loss", "lr_scheduler", "opt_g", "rng"));
  EXPECT_THAT(messages_of(open("two_models.pt")), ElementsAre(HasSubstr("'best_model' was not read")));
  EXPECT_THAT(unread("two_models.pt", "opt_g.state.0"),
              ElementsAre("best_model", "loss", "lr_scheduler", "model", "opt_g.state.1", "rng"));
  EXPECT_THAT(messages_of(open("two_models.pt", "model")), IsEmpty());
}

TEST_F(torch_objects, what_no_key_leads_to_is_named) {
  EXPECT_THAT(unread("hidden.pt"), ElementsAre("non-persistent buffer cache", "storage data/3!"));
  EXPECT_THAT(unread("records.pt"), ElementsAre("records!"));
  EXPECT_THAT(messages_of(open("records.pt")), ElementsAre(HasSubstr("NumPy dtype 'V8' is unsupported")));

  zip::layout_builder records;
  records.add("a/data.pkl", pickle::writer{}.op(pickle::opcode::empty_dict).finish());
  records.add("a/data/0", "four");
  write("orphan.pt", records.finish().framing[0].bytes);
  EXPECT_THAT(unread("orphan.pt"), ElementsAre("storage data/0!"));
}

TEST_F(torch_objects, unread_parts_are_carried_through_shards_and_pipelines) {
  write("m/model_index.json", "{}");
  write("m/unet/pytorch_model.bin.index.json", R"({"weight_map": {"weight": "shard.bin", "bias": "shard.bin"}})");
  write("m/unet/shard.bin", read("two_models.pt"));
  EXPECT_THAT(unread("m"), testing::Contains("unet.best_model!"));
}

TEST_F(torch_objects, optimizer_state_is_no_parameter) {
  value const report =
      run(R"({"op": "inspect", "inputs": "two_models.pt", "root": ".", "include": ["model.*", "opt*"]})");
  EXPECT_EQ(number(report["models"].items().at(0)["parameters"]), 6);
}

TEST(training_state, is_told_from_weights_with_similar_names) {
  for (char const* name : {"optimizer.state.w", "optimizer_states.0.x", "opt.x", "mp_rank_00.optimizer.x", "g_optim.x",
                           "optimG.x", "fc.weight.exp_avg_sq", "adam.state.3.step"}) {
    EXPECT_TRUE(is_optimizer_state(name)) << name;
  }
  for (char const* name : {"opt_model.fc.weight", "optimized.fc.weight", "state.0.weight", "best_model.w", "ema.w",
                           "loss_net.w", "logit_scale", "ema.scaler.weight"}) {
    EXPECT_FALSE(is_training_state(name)) << name;
  }
  for (char const* name : {"rng_state.0", "numpy_rng.1", "callbacks.best", "scaler._scale", "best_acc1", "losses.7"})
    EXPECT_TRUE(is_training_state(name)) << name;
  EXPECT_FALSE(is_bookkeeping("scaler.mean"));
}

}  // namespace
}  // namespace gpudiff
