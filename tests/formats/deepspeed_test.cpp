#include <set>

#include "formats/training_state.hpp"
#include "tests/support/fixture_workspace.hpp"

namespace gpudiff {
namespace {

class deepspeed : public fixture_workspace {
 protected:
  deepspeed() : fixture_workspace{"zero"} {}

  static std::string optimizer_file(int stage, int rank) {
    return formatted("stage{}/global_step1/bf16_zero_pp_rank_{}_mp_rank_00_optim_states.pt", stage, rank);
  }

  /// By value, since DeepSpeed's own script widens the frozen parameters.
  void expect_values(std::vector<test_tensor> const& found, std::string const& expected) const {
    auto const described = [](std::vector<test_tensor> const& tensors) {
      std::set<std::tuple<std::string, shape, std::vector<double>>> all;
      for (test_tensor const& entry : tensors) all.emplace(entry.name, entry.dims, entry.values());
      return all;
    };
    EXPECT_EQ(described(found), described(load(expected)));
  }
};

TEST_F(deepspeed, the_model_is_what_deepspeeds_own_script_gives) {
  expect_values(contents("stage3"), "stage3_fp32.safetensors");
  expect_values(contents("stage3/global_step1"), "stage3_fp32.safetensors");
  expect_values(contents("stage2"), "stage2_module.safetensors");
  expect_values(contents("stage2", "fp32"), "stage2_fp32.safetensors");
  EXPECT_EQ(number(open("stage3").metadata["global_steps"]), 1);
  EXPECT_THAT(unread("stage3"), ElementsAre("buffers of the other ranks", "optimizer"));
  EXPECT_THAT(messages_of(open("stage2")), IsEmpty());
  EXPECT_THAT(messages_of(open("stage3")), IsEmpty());
  shell("mkdir last.ckpt; mv stage3/global_step1 last.ckpt/checkpoint");
  expect_values(contents("last.ckpt"), "stage3_fp32.safetensors");
}

TEST_F(deepspeed, the_whole_save_has_every_ranks_partitions_moments_and_checksums) {
  for (char const* name : {"stage2", "stage3"}) {
    checkpoint const index = open_checkpoint(path(name), {.root = ".", .list_checksums = true});
    // Each of 3 ranks has 2 groups, with the FP32 weights, two moments and a step.
    EXPECT_EQ(std::ranges::count_if(index.tensors, [](tensor const& t) { return is_optimizer_state(t.name); }), 24);
    EXPECT_NE(index.find("module.2.weight"), nullptr);
    EXPECT_THAT(index.unread, IsEmpty());
    std::set<std::string> checked;
    for (checksummed_bytes const& record : index.checksums) checked.insert(record.where.data->origin());
    EXPECT_EQ(checked.size(), index.files.size());
    run(formatted(R"({{"op": "audit", "inputs": "{}/global_step1"}})", name));
  }
  EXPECT_NE(open("stage3", "optimizer").find("rank_2.optimizer_state_dict.fp32_flat_groups.1"), nullptr);
}

TEST_F(deepspeed, one_file_of_stage_3_says_that_its_parameters_are_elsewhere) {
  std::string const file = "stage3/global_step1/zero_pp_rank_0_mp_rank_00_model_states.pt";
  EXPECT_THAT(unread(file), testing::Contains("ZeRO-3 partitions!"));
  EXPECT_THAT(messages_of(open(file)), ElementsAre(HasSubstr("give the folder")));
  EXPECT_THAT(messages_of(open("stage2/global_step1/mp_rank_00_model_states.pt")), IsEmpty());
}

TEST_F(deepspeed, a_missing_rank_is_named) {
  for (int const stage : {2, 3}) {
    for (int const rank : {0, 1, 2}) {
      shell("mv " + optimizer_file(stage, rank) + " aside");
      EXPECT_THAT(failure(errc::corrupt_file, formatted("stage{}", stage)),
                  HasSubstr(formatted("rank {0} is missing: there is no bf16_zero_pp_rank_{0}_", rank)));
      shell("mv aside " + optimizer_file(stage, rank));
    }
  }
  shell("rm stage3/global_step1/zero_pp_rank_2_* stage2/global_step1/bf16*");
  EXPECT_THAT(failure(errc::corrupt_file, "stage3"), HasSubstr("no zero_pp_rank_2_mp_rank_00_model_states.pt"));
  expect_values(contents("stage2"), "stage2_module.safetensors");
}

TEST_F(deepspeed, a_partition_that_is_too_short_names_its_file_and_a_tensor) {
  for (int const stage : {2, 3}) {
    write(optimizer_file(stage, 1), read(formatted("stage{}_short_rank_1.pt", stage)));
    EXPECT_THAT(failure(errc::corrupt_file, formatted("stage{}", stage)),
                HasSubstr(optimizer_file(stage, 1) + ": its partition is too short: tensor '3."));
  }
}

TEST_F(deepspeed, other_kinds_of_parallelism_are_unsupported_not_damaged) {
  shell("cd stage2/global_step1; cp mp_rank_00_model_states.pt mp_rank_01_model_states.pt");
  EXPECT_THAT(failure(errc::unsupported, "stage2"), HasSubstr("mp_rank_01_model_states.pt"));
}

}  // namespace
}  // namespace gpudiff
