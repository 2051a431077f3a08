#include "core/json.hpp"
#include "tests/support/fixture_workspace.hpp"

namespace gpudiff {
namespace {

class rank_saves : public fixture_workspace {
 protected:
  rank_saves() : fixture_workspace{"ranks"} {}

  [[nodiscard]] std::string problem_without(std::string const& file, std::string const& folder) const {
    shell("mv " + file + " aside");
    std::string message = failure(errc::corrupt_file, folder);
    shell("mv aside " + file);
    return message;
  }
};

TEST_F(rank_saves, every_way_to_save_gives_the_whole_model) {
  for (char const* name : {"fsdp", "fsdp/model_world_size_4_rank_2.pt", "fsdp_and_tensor_parallel", "replicated",
                           "sharded_tensor", "dcp_safetensors", "dcp_hugging_face"}) {
    EXPECT_THAT(contents(name), testing::UnorderedElementsAreArray(load("expected.safetensors"))) << name;
  }
  EXPECT_THAT(messages_of(open("fsdp")), IsEmpty());
  EXPECT_THAT(unread("fsdp"), IsEmpty());
  EXPECT_THAT(messages_of(open("dcp_hugging_face")), IsEmpty());
}

TEST_F(rank_saves, a_missing_rank_is_named) {
  EXPECT_THAT(problem_without("fsdp/model_world_size_4_rank_3.pt", "fsdp"),
              HasSubstr("rank 3 is missing: there is no model_world_size_4_rank_3.pt"));
  EXPECT_THAT(problem_without("fsdp_and_tensor_parallel/rank0.pt", "fsdp_and_tensor_parallel"), HasSubstr("rank 0 is"));
  EXPECT_THAT(problem_without("sharded_tensor/model-rank-3.pt", "sharded_tensor"), HasSubstr("rank 3 is missing"));
  EXPECT_THAT(problem_without("dcp_hugging_face/shard-00002-model-00001-of-00001.safetensors", "dcp_hugging_face"),
              HasSubstr("shard-00002"));
}

TEST_F(rank_saves, hugging_face_shards_that_may_lack_their_last_ranks_say_so) {
  shell("rm dcp_hugging_face/shard-00004*");
  EXPECT_THAT(messages_of(open("dcp_hugging_face")), ElementsAre(HasSubstr("joined 3 ranks")));
  shell("rm dcp_hugging_face/shard-0000[23]*");
  EXPECT_THAT(unread("dcp_hugging_face"), ElementsAre("shard-00002!"));
}

TEST_F(rank_saves, one_rank_alone_is_not_taken_for_the_model) {
  shell("cp fsdp/model_world_size_4_rank_0.pt alone.pt");
  EXPECT_THAT(failure(errc::unsupported, "alone.pt"), HasSubstr("only one rank's part"));
}

TEST_F(rank_saves, a_copy_that_differs_between_ranks_is_named) {
  EXPECT_THAT(unread("replicated"), ElementsAre("rank_3.counts!"));
  EXPECT_THAT(contents("replicated", "."), testing::Contains(vector_of("rank_3.counts", dtype::i64, {1, 2, 3})));
}

TEST_F(rank_saves, dcp_reads_arrays_and_lists_its_other_parts) {
  EXPECT_THAT(unread("dcp_safetensors"), ElementsAre("ema!"));
  EXPECT_THAT(contents("dcp_safetensors", "ema"), ElementsAre(vector_of("array", dtype::f64, {0, 1, 2})));
  EXPECT_THAT(unread("dcp_safetensors", "ema"), ElementsAre("model"));
  shell("truncate -s -1 dcp_safetensors/__1_0.distcp");
  EXPECT_THAT(failure(errc::corrupt_file, "dcp_safetensors"), AllOf(HasSubstr("__1_0.distcp"), HasSubstr("truncated")));
}

TEST_F(rank_saves, dcp_takes_the_iteration_from_megatrons_common_file) {
  shell("cp megatron/iter_0000020/mp_rank_00/model_optim_rng.pt dcp_safetensors/common.pt");
  EXPECT_EQ(to_json(open("dcp_safetensors").metadata), R"({"iteration":20,"step":7})");
}

TEST_F(rank_saves, ranks_without_a_recipe_are_read_side_by_side) {
  auto const sides = [](std::string const& prefix) {
    return ElementsAre(vector_of(prefix + "0.w", dtype::f32, {0, 0}), vector_of(prefix + "1.w", dtype::f32, {1, 1}));
  };
  EXPECT_THAT(contents("megatron"), sides("mp_rank_0"));
  EXPECT_THAT(unread("megatron/iter_0000020"), ElementsAre("mp_rank_00.optimizer", "mp_rank_01.optimizer"));
  EXPECT_EQ(number(open("megatron").metadata["iteration"]), 20);
  EXPECT_THAT(contents("meta"), sides("consolidated.0"));
  shell("mkdir plain; cp meta/consolidated.00.pth plain/rank0.pt; cp meta/consolidated.01.pth plain/rank1.pt");
  EXPECT_THAT(contents("plain"), sides("rank_"));
  shell("cd plain; mv rank0.pt rank8.pt; mv rank1.pt rank16.pt");
  EXPECT_THAT(failure(errc::usage, "plain"), HasSubstr("several checkpoints"));
}

TEST_F(rank_saves, a_missing_side_is_named) {
  EXPECT_THAT(problem_without("megatron/iter_0000020/mp_rank_01", "megatron"), HasSubstr("there is no mp_rank_01"));
  EXPECT_THAT(problem_without("megatron/iter_0000020", "megatron"), HasSubstr("'iter_0000020', which is missing"));
  EXPECT_THAT(problem_without("meta/consolidated.00.pth", "meta"), HasSubstr("there is no consolidated.00.pth"));
  shell("rm meta/consolidated.01.pth");
  EXPECT_THAT(contents("meta"), ElementsAre(vector_of("w", dtype::f32, {0, 0})));
  write("meta/checklist.chk", "1a  consolidated.00.pth\n2b  consolidated.01.pth\n3c  params.json\n");
  EXPECT_THAT(failure(errc::corrupt_file, "meta"), HasSubstr("there is no consolidated.01.pth"));
}

}  // namespace
}  // namespace gpudiff
