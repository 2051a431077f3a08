#include "tests/support/audit_workspace.hpp"

namespace gpudiff {
namespace {

using audit_layouts = audit_workspace;

TEST_F(audit_layouts, runs_are_found_whatever_their_names_and_depth) {
  for (std::string const pattern :
       {"checkpoints/checkpoint_{0}/model.safetensors", "lightning_logs/version_0/checkpoints/epoch=0-step={0}.ckpt",
        "checkpoint-{0}.pth.tar", "ckpt_{0}", "{0}.weights", "checkpoint-{0}/unet/diffusion_pytorch_model.safetensors",
        "step_{0}/weights", "{0}/net_{0}.pt"}) {
    shell("rm -rf run");
    put_run("run/" + pattern, 1, 4);
    write("run/runs/Jan01_10-00/events.out.tfevents.1700000000.host", "a log");
    EXPECT_EQ(letters("run", 0), "gggg") << pattern;
    put("run/" + replace_all(pattern, "{0}", "30"), with_nan(trained(3)));
    EXPECT_EQ(letters("run", 1), "ggbg") << pattern;
  }
}

TEST_F(audit_layouts, a_save_from_many_ranks_is_one_checkpoint) {
  for (char const* name :
       {"dcp", "ranks/dcp_safetensors", "ranks/fsdp", "ranks/megatron", "ranks/meta", "zero/stage3"}) {
    shell(
        formatted("rm -rf run; mkdir -p run/checkpoint; for s in 10 20; do cp -r '{}/tests/fixtures/{}' "
                  "run/checkpoint/step-$s; done",
                  GPUDIFF_SOURCE_DIR, name));
    EXPECT_THAT(each(audited("run", 1)["findings"], "rule"), ElementsAre("duplicate")) << name;
    EXPECT_EQ(letters("run/checkpoint/step-10", 0), "g") << name;
  }
}

TEST_F(audit_layouts, each_series_of_a_folder_or_a_glob_is_a_run) {
  for (auto const& [one, other] : {std::pair{"D_{0}.pth", "G_{0}.pth"},
                                   {"{0}_net_D.pth", "{0}_net_G.pth"},
                                   {"step={0}.ckpt", "step={0}-v1.ckpt"},
                                   {"ema_0.99_{0}.pt", "ema_0.999_{0}.pt"}}) {
    shell("rm -rf run");
    put_run(std::string{"run/"} + one, 1, 3, 1);
    put_run(std::string{"run/"} + other, 1, 3, 2);
    EXPECT_EQ(letters("run", 0) + letters("run/*", 0), "gggggggggggg") << other;
    auto const at = [name = other](char const* step) { return "run/" + replace_all(name, "{0}", step); };
    write(at("30"), "");
    value const report = audited("run --resume", 1);
    EXPECT_EQ(report["runs"].items().size(), 2);
    EXPECT_EQ(std::pair(report["first_bad"].text(), report["last_good"].text()), std::pair(at("30"), at("20")));
  }
}

TEST_F(audit_layouts, two_folders_are_one_run_only_if_their_steps_go_on) {
  put_run("all/a/step-{0}.pt", 1, 3);
  put_run("all/b/step-{0}.pt", 4, 6);
  put_run("all/c/step-{0}.pt", 1, 3, 1);
  for (char const* inputs : {"all", "all/a all/b all/c", "all/*/*"})
    EXPECT_THAT(each(audited(inputs, 0)["runs"], "last_good"), ElementsAre("all/b/step-60.pt", "all/c/step-30.pt"));
}

TEST_F(audit_layouts, all_that_a_checkpoint_holds_is_checked) {
  for (std::string const other : {"model_1.safetensors", "unet_ema/diffusion_pytorch_model.safetensors", "ema-{0}.pt",
                                  "global_step{0}/states.pt", "optimizer_1.bin"}) {
    shell("rm -rf run");
    put_run("run/checkpoint-{0}/model.safetensors", 1, 4);
    put_run("run/checkpoint-{0}/" + other, 1, 4, 1);
    EXPECT_THAT(audited("run", 0)["unread"].texts(), IsEmpty()) << other;
    std::string const third = "run/checkpoint-30/" + replace_all(other, "{0}", "30");
    put(third, with_nan(trained(3, 1)));
    EXPECT_EQ(letters("run", 1), "ggbg") << other;
    shell("rm " + third);
    EXPECT_EQ(letters("run", 1), "ggbg") << other;
  }
}

TEST_F(audit_layouts, a_lost_optimizer_is_pending_then_bad_and_can_be_accepted) {
  put_run("run/checkpoint-{0}/model.safetensors", 1, 3);
  put_run("run/checkpoint-{0}/optimizer.pt", 1, 2);
  EXPECT_EQ(letters("run --settle 60", 0), "ggp");
  put_run("run/checkpoint-{0}/model.safetensors", 4, 5);
  EXPECT_EQ(letters("run", 1), "ggbdd");
  EXPECT_EQ(letters("run --accept checkpoint-30", 0), "ggagg");
}

TEST_F(audit_layouts, flat_files_of_ranks_and_optimizers_belong_to_their_step) {
  put_run("run/step_{0}_rank_0.pt", 1, 4);
  put_run("run/step_{0}_rank_1.pt", 1, 4, 1);
  put_run("run/optimizer_{0}.pt", 1, 4);
  EXPECT_EQ(letters("run", 0), "gggg");
  put("run/step_20_rank_1.pt", with_nan(trained(2, 1)));
  put("run/optimizer_40.pt", with_nan(trained(4)));
  EXPECT_EQ(letters("run", 1), "gbgb");
}

TEST_F(audit_layouts, last_and_final_saves_may_be_copies_but_not_damaged) {
  put_run("run/checkpoint-{0}/model.safetensors", 1, 2);
  for (char const* name : {"run/last.ckpt", "run/model.safetensors"}) put(name, trained(2));
  EXPECT_EQ(audited("run --resume", 0)["last_good"].text(), "run/checkpoint-20");
  put("run/model.safetensors", with_nan(trained(2)));
  EXPECT_EQ(letters("run --resume", 1), "gggb");
}

TEST_F(audit_layouts, the_headline_says_what_was_not_read_or_judged) {
  put_run("run/checkpoint-{0}/model.safetensors", 1, 2);
  put("run/tmp-checkpoint-30/model.safetensors", trained(3));
  write("run/checkpoint-20/model.onnx", "graph");
  EXPECT_THAT(shell("gpudiff audit run").out,
              testing::StartsWith("Good: no error in 2 checkpoints; not read: model.onnx, run/tmp-checkpoint-30\n"));
  write("new.pt", "");
  EXPECT_THAT(shell("gpudiff audit new.pt").out, testing::StartsWith("Nothing was judged"));
  EXPECT_EQ(shell("touch --date='30 days' new.pt; gpudiff audit new.pt").exit_status, 1);
}

TEST_F(audit_layouts, only_damage_is_bad) {
  audited("'" GPUDIFF_SOURCE_DIR "/tests/fixtures/objects/two_models.pt' --root modle", 2);
  put("run/global_step1/mp_rank_01_model_states.pt", trained(1));
  audited("run", 2);
}

TEST_F(audit_layouts, an_old_newest_checkpoint_is_stale_and_still_good) {
  put_run("run/step-{0}.pt", 1, 2);
  shell("touch --date='13 hours ago' run/*");
  audited("run --max-age 1d", 0);
  audited("run --max-age soon", 2);
  audited("run --max-age 12h --ignore STALE", 0);
  value const report = audited("run --max-age 12h", 1);
  EXPECT_THAT(each(report["findings"], "rule"), ElementsAre("stale"));
  EXPECT_EQ(report["last_good"].text(), "run/step-20.pt");
}

TEST_F(audit_layouts, a_trainers_step_and_training_loss_are_read) {
  put_run("run/save-{0}/model.safetensors", 1, 3);
  std::string log = R"({"step": 4, "loss": 9.0}, {"step": 5, "loss": 3.0}, {"step": 6, "loss": 2.0},
                       {"step": 6, "eval_loss": 50.0}, {"step": 7, "loss": 2.5, "grad_norm": Infinity})";
  auto const state = [&](int name, int step, char const* more) {
    write(formatted("run/save-{}/trainer_state.json", name),
          formatted(R"({{"global_step": {}, "log_history": [{}]}})", step, log += more));
  };
  state(10, 7, "");
  state(20, 14, R"(, {"step": 14, "loss": 1.5})");
  state(30, 21, R"(, {"step": 21, "loss": 0.0, "grad_norm": NaN})");
  value const report = audited("run --resume", 1);
  EXPECT_THAT(each(report["models"], "step"), ElementsAre("7", "14", "21"));
  EXPECT_THAT(each(report["models"], "loss"), ElementsAre("2.5", "1.5", testing::_));
  EXPECT_EQ(report["first_bad"].text(), "run/save-30");
  EXPECT_EQ(to_json(audited("run --resume", 1)["models"]), to_json(report["models"]));
}

}  // namespace
}  // namespace gpudiff
