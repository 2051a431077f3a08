#include "audit/rules/record.hpp"
#include "audit/runs/run_ends.hpp"
#include "tests/support/audit_workspace.hpp"

namespace gpudiff {
namespace {

class audit_records : public audit_workspace {
 protected:
  static constexpr char const* names = "run/step-{0}.safetensors";

  audit_records() {
    put_run(names, 1, 8);
    shell("touch -d 2020-01-01 run/*");
    audited("run --resume", 0);
  }

  [[nodiscard]] std::vector<std::string> warnings() const { return audited("run --resume", 0)["warnings"].texts(); }
};

TEST_F(audit_records, a_checkpoint_that_is_written_again_with_its_old_time_is_read_again) {
  for (std::string const times : {"trust", "distrust"}) {
    std::string const nightly =
        "touch -d 2020-01-01 run/step-80*; GPUDIFF_CHANGE_TIMES=" + times + " gpudiff audit run --resume";
    put("run/step-80.safetensors", trained(8));
    EXPECT_EQ(shell(nightly).exit_status, 0);
    put("run/step-80.safetensors", with_nan(trained(8)));
    EXPECT_EQ(shell(nightly).exit_status, 1) << times;
  }
}

TEST_F(audit_records, a_new_run_in_the_emptied_folder_starts_its_own) {
  shell("rm run/*");
  put("run/step-25.safetensors", trained(2, 1));
  put("run/step-50.safetensors", trained(5, 1));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("new run")));
  put("run/step-75.safetensors", trained(8, 1));
  EXPECT_THAT(warnings(), IsEmpty()) << "the old records do not come back";
}

TEST_F(audit_records, a_new_run_in_a_new_folder_starts_its_own_whatever_its_steps) {
  if (shell("stat --printf %W run").out == "0") GTEST_SKIP() << "this file system does not say when a folder was made";
  shell("rm -r run");
  put_run(names, 9, 10, 1);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("new run")));
}

TEST_F(audit_records, goes_on_when_the_run_was_copied_or_all_of_it_rotated_away) {
  shell("rm run/step-[1-6]0*; mv run old; cp -r old run");
  EXPECT_THAT(warnings(), IsEmpty());
  shell("rm run/*");
  put("run/step-90.safetensors", trained(2));
  EXPECT_THAT(each(audited("run --resume", 1)["findings"], "rule"), testing::Contains("duplicate"));
}

TEST_F(audit_records, forgets_the_saves_that_training_went_back_from) {
  shell("rm run/step-[6-8]0*");
  put("run/step-55.safetensors", trained(6));
  audited("run --resume", 0);
  put("run/step-85.safetensors", trained(7));  // The abandoned step 70 had these weights too.
  EXPECT_EQ(letters("run --resume", 0), "ggggggg");
}

using audit_steps = audit_workspace;

TEST_F(audit_steps, of_an_embedding_and_a_stack_of_experts_are_those_of_the_whole_tensor) {
  for (auto const& [name, dims] : {std::pair{"model.embed_tokens.weight", shape{1500, 100}},
                                   std::pair{"model.layers.0.mlp.experts.down_proj", shape{6, 250, 100}}}) {
    shell("rm -rf run gpudiff-out");
    matrices model{reference::bell(element_count(dims), 1, 0, 0.02)};
    model[0][70000] = -reference::inf;
    std::vector<test_tensor> saves;
    for (unsigned const step : {1, 2}) {
      train(model, step, 1e-4);  // BF16 loses many of these updates.
      saves.emplace_back(vector_of(name, dtype::bf16, model[0])).dims = dims;
      save(formatted("run/step-{}.safetensors", step), {saves.back()});
    }
    shell("gpudiff audit run --resume --settle 0; cp gpudiff-out/.gpudiff/audit/*/step-2.safetensors.json record.json");
    audit::tensor_step const found = audit::record_from(read_json("record.json")).moves.at(0).value();
    reference::distance const expected{saves[0].values(), saves[1].values()};
    EXPECT_GT(found.parts.largest, 0) << name;
    EXPECT_EQ(std::pair(found.changed, found.max_abs), std::pair(expected.changed, expected.max_abs));
    EXPECT_CLOSE(found.rmse, std::sqrt(expected.dd / (element_count(dims) - expected.non_finite)));
    EXPECT_CLOSE(found.cosine, expected.ab / std::sqrt(expected.aa * expected.bb));
  }
}

TEST(run_ends, of_a_sweep_are_not_looked_at_for_each_further_run) {
  run_ends ends;
  std::size_t looks = 0;
  auto const counting = [&](run_ends::end const& /*end*/, double /*gap*/) { return ++looks != 0; };
  for (std::size_t i = 0; i < 1000; ++i) {
    series const trial{{{formatted("t{}/step-1", i)}, {formatted("t{}/step-2", i)}}};
    EXPECT_FALSE(ends.first_before(trial, counting));
    ends.note(i, trial);
  }
  EXPECT_EQ(looks, 0);
  EXPECT_EQ(ends.first_before({{{"t0/step-3"}}}, counting), 1) << "the first in another folder";
}

}  // namespace
}  // namespace gpudiff
