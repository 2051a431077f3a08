#include <functional>

#include "tests/support/audit_workspace.hpp"

namespace gpudiff {
namespace {

class audit_descent : public audit_workspace {
 protected:
  using event = std::function<void(matrices&)>;

  static void blow_up_a_value(matrices& model) { model[1][7] = 1e4; }
  static void burst(matrices& model) { train(model, 77, 0.05); }
  static void poison(matrices& model) { model = with_nan(model); }

  /// Training goes on from `happens`, which is at step 6.
  static matrices after(event const& happens, unsigned step) {
    matrices model = trained(std::min(step, 6U));
    if (step >= 6) happens(model);
    for (unsigned later = 7; later <= step; ++later) train(model, later);
    return model;
  }

  void put_steps(event const& happens, unsigned first, unsigned last) const {
    for (unsigned step = first; step <= last; ++step) put(formatted("run/step-{}.st", step), after(happens, step));
  }
};

TEST_F(audit_descent, heirs_stay_bad_and_share_one_finding) {
  for (event const happens : {blow_up_a_value, burst, poison}) {
    put_steps(happens, 1, 9);
    EXPECT_EQ(letters("run", 1), "gggggbddd");
    value const report = audited("run", 1);
    EXPECT_EQ(report["models"].items().at(8)["descends_from"].text(), "run/step-6.st");
    std::vector<std::string> blamed = each(report["findings"], "checkpoint");
    std::erase(blamed, "run/step-6.st");
    EXPECT_THAT(blamed, ElementsAre("run/step-7.st"));
    EXPECT_THAT(each(report["findings"], "message").back(), HasSubstr("2 later checkpoints descend from run/step-6"));
  }
}

TEST_F(audit_descent, a_run_that_goes_on_from_the_good_one_is_good) {
  put_steps([](matrices&) {}, 1, 8);
  for (event const happens : {blow_up_a_value, burst, poison}) {
    put_steps(happens, 6, 6);
    EXPECT_EQ(letters("run", 1), "gggggbgg");
  }
}

TEST_F(audit_descent, a_rollback_far_into_a_long_run_is_found) {
  matrices model = trained(0);
  for (unsigned step = 1; step <= 122; ++step) {
    if (step == 121) model = trained(30);
    train(model, step);
    put(formatted("run/step-{}.st", step), model);
  }
  EXPECT_EQ(letters("run", 1), std::string(120, 'g') + "bd");
}

TEST_F(audit_descent, new_damage_in_an_heir_is_found) {
  put_steps(blow_up_a_value, 1, 9);
  matrices model = after(blow_up_a_value, 8);
  std::ranges::fill(model[3], 0);
  put("run/step-8.st", model);
  value const report = audited("run", 1);
  EXPECT_THAT(each(report["findings"], "rule"), testing::Contains("zeroed"));
  EXPECT_EQ(letters("run", 1), "gggggbddd");
}

TEST_F(audit_descent, descent_holds_across_nights_while_all_else_is_rotated_away) {
  for (event const happens : {blow_up_a_value, burst, poison}) {
    shell("rm -rf run gpudiff-out");
    put_steps(happens, 1, 6);
    EXPECT_EQ(letters("run --resume", 1), "gggggb");
    for (unsigned step = 7; step <= 9; ++step) {
      shell("rm run/*");
      put_steps(happens, step, step);
      EXPECT_EQ(letters("run --resume", 1), "d") << step;
    }
  }
}

TEST_F(audit_descent, accepting_makes_a_new_baseline_and_is_remembered) {
  put_steps(burst, 1, 8);
  EXPECT_EQ(letters("run --resume", 1), "gggggbdd");
  EXPECT_EQ(letters("run --resume --accept 'step-6*'", 0), "gggggagg");
  put_steps(burst, 9, 9);
  shell("touch run/step-6.st");
  EXPECT_EQ(letters("run --resume", 0), "gggggaggg");
  EXPECT_EQ(shell("ls gpudiff-out/.gpudiff/audit | wc -l").out, "1\n");
  EXPECT_THAT(audited("run --accept step-60", 1)["warnings"].texts(), ElementsAre(HasSubstr("matches no checkpoint")));
}

TEST_F(audit_descent, a_deleted_ancestor_can_be_accepted) {
  put_steps(blow_up_a_value, 1, 9);
  audited("run --resume", 1);
  shell("rm run/step-[1-7].st");
  EXPECT_EQ(letters("run --resume --accept step-6", 0), "gg");
  EXPECT_EQ(letters("run --resume", 0), "gg");
}

TEST_F(audit_descent, what_is_not_finite_or_unreadable_cannot_be_accepted) {
  put_steps(poison, 1, 8);
  shell("truncate -s 99 run/step-8.st");
  EXPECT_EQ(letters("run --accept 'step-[678]*'", 1), "gggggbdb");
  EXPECT_THAT(audited("run --accept step-6", 1)["warnings"].texts(), ElementsAre(HasSubstr("refused")));
}

TEST_F(audit_descent, a_finding_outlives_its_baseline_when_the_stamp_changes) {
  put_steps([](matrices& model) { std::ranges::reverse(model[2]); }, 1, 6);
  value const before = audited("run --resume", 1);
  shell("rm run/step-[1-5].st; touch run/step-6.st");
  value const now = audited("run --resume", 1);
  EXPECT_EQ(to_json(now["findings"]), to_json(before["findings"]));
  EXPECT_EQ(each(now["models"], "moved").back(), each(before["models"], "moved").back());
}

TEST_F(audit_descent, a_lost_baseline_is_said) {
  put_steps(burst, 1, 4);
  audited("run --resume", 0);
  shell("rm run/*");
  put_steps(burst, 5, 5);
  value const report = audited("run --resume", 0);
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("step-4.st is gone")));
  EXPECT_THAT(report["unread"].texts(), ElementsAre(HasSubstr("step-4.st")));
}

}  // namespace
}  // namespace gpudiff
