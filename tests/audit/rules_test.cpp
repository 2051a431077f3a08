#include "audit/rules/rules.hpp"

#include <gmock/gmock.h>

// Each limit is tried from both sides, with figures that are made up to sit there.
namespace gpudiff::audit {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

auto is(rule broken, std::optional<std::string> const& tensor) {
  return testing::AllOf(testing::Field("rule", &finding::rule, broken),
                        testing::Field("tensor", &finding::tensor, tensor));
}

/// A run of four like tensors, saved every 100 steps. A test changes `next_` and `moves_`, then asks for the findings.
class audit_rules : public testing::Test {
 protected:
  audit_rules() {
    for (char const* name : {"a", "b", "c", "d.weight"})
      next_.tensors.push_back({.name = name, .dims = {100, 100}, .min = -1, .max = 1, .rms = 0.1});
    moves_.resize(next_.tensors.size());
  }

  /// Takes `next_` as good, four times. Every tensor moves by `step` each time, and is about to again.
  void train(double step = 0.01) {
    for (int i = 1; i <= 4; ++i) {
      past_.add(next_, moves_);
      next_.path = next_.digest = "step-" + std::to_string(100 * (i + 1));
      move_all(step);
    }
  }

  void move_all(double step) { moves_.assign(next_.tensors.size(), tensor_step{10'000, step, 3 * step, 0.99}); }

  tensor_figures& a() { return next_.tensors[0]; }
  tensor_step& step_of_a() { return moves_[0].value(); }  // NOLINT(bugprone-unchecked-optional-access)
  [[nodiscard]] std::vector<finding> findings() const { return judge(next_, past_.last(), moves_, past_, limits_); }

  checkpoint_figures next_{.path = "step-100", .digest = "step-100"};
  steps moves_;
  history past_;
  thresholds limits_{.spike_factor = 10, .magnitude_factor = 10, .zero_stretch_bytes = 16384};
};

TEST_F(audit_rules, unreadable_hides_the_other_rules_unless_only_a_checksum_is_wrong) {
  a().nan = 1;
  next_.wrong_checksums = {{"b", "data/1"}};
  EXPECT_THAT(findings(), ElementsAre(is(rule::unreadable, "b"), is(rule::non_finite, "a")));
  next_.problem = "it is truncated";
  EXPECT_THAT(findings(), ElementsAre(is(rule::unreadable, std::nullopt)));
}

TEST_F(audit_rules, non_finite_allows_the_infinities_that_a_mask_began_with) {
  a().inf = 1;
  EXPECT_THAT(findings(), ElementsAre(is(rule::non_finite, "a")));
  a().inf = 4950;
  EXPECT_THAT(findings(), IsEmpty());
  a().has_positive_infinity = true;
  EXPECT_THAT(findings(), ElementsAre(is(rule::non_finite, "a")));
  a().has_positive_infinity = false;
  train();
  EXPECT_THAT(findings(), IsEmpty());
  ++a().inf;
  EXPECT_THAT(findings(), ElementsAre(is(rule::non_finite, "a")));
}

TEST_F(audit_rules, structure_names_each_changed_new_and_missing_tensor) {
  train();
  a().dims = {10, 1000};
  next_.tensors[1].type = dtype::bf16;
  next_.tensors[2].name = "c2";
  moves_[0] = moves_[2] = std::nullopt;
  EXPECT_THAT(findings(), ElementsAre(is(rule::structure, "a"), is(rule::structure, "b"), is(rule::structure, "c2"),
                                      is(rule::structure, "c")));
}

TEST_F(audit_rules, structure_finds_empty_weights_without_a_baseline) {
  a().dims = next_.tensors[3].dims = {0};
  EXPECT_THAT(findings(), ElementsAre(is(rule::structure, "d.weight")));
  next_.tensors.clear();
  EXPECT_THAT(findings(), ElementsAre(is(rule::structure, std::nullopt)));
}

TEST_F(audit_rules, zeroed_counts_a_stretch_in_bytes) {
  a().type = dtype::bf16;
  train();
  step_of_a().zero_run_length = 8191;
  EXPECT_THAT(findings(), IsEmpty());
  step_of_a().zero_run_length = 8192;
  EXPECT_THAT(findings(), ElementsAre(is(rule::zeroed, "a")));
  ++limits_.zero_stretch_bytes;
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, zeroed_spares_a_tensor_that_was_zero_before) {
  a() = {.name = "a", .dims = {100, 100}, .zeros = 10'000};
  train();
  next_.tensors[1] = {.name = "b", .dims = {100, 100}, .zeros = 10'000};
  EXPECT_THAT(findings(), ElementsAre(is(rule::zeroed, "b")));
}

TEST_F(audit_rules, magnitude_is_a_factor_of_the_largest_so_far) {
  train();
  a().min = -10;
  EXPECT_THAT(findings(), IsEmpty());
  a().min = -10.1;
  ASSERT_THAT(findings(), ElementsAre(is(rule::magnitude, "a")));
  EXPECT_EQ(findings()[0].culprits_beyond, 10.0);
  limits_.magnitude_factor = 11;
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, magnitude_lets_a_tensor_that_starts_at_zero_grow_like_its_neighbours) {
  a().min = a().max = 0;
  train();
  a().max = 10;
  EXPECT_THAT(findings(), IsEmpty());
  a().max = 10.1;
  EXPECT_THAT(findings(), ElementsAre(is(rule::magnitude, "a")));
}

TEST_F(audit_rules, magnitude_without_history_needs_a_lone_absurd_value) {
  a().max = 1e7;
  a().rms = 1e5;  // One such value among 10,000.
  EXPECT_THAT(findings(), ElementsAre(is(rule::magnitude, "a"), is(rule::half_overflow, "a")));
  a().rms = 5e6;
  EXPECT_THAT(findings(), ElementsAre(is(rule::half_overflow, "a")));
}

TEST_F(audit_rules, running_statistics_may_jump_and_get_1000_times_the_room) {
  a().name = "a.running_var";
  train();
  step_of_a().rmse = 100;
  a().max = 10'000;
  EXPECT_THAT(findings(), IsEmpty());
  a().max = 10'001;
  EXPECT_THAT(findings(), ElementsAre(is(rule::magnitude, "a.running_var")));
}

TEST_F(audit_rules, integers_are_not_judged_by_their_values) {
  a().type = dtype::i64;
  train();
  a().max = step_of_a().rmse = 1e9;
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, spike_is_a_factor_of_the_usual_step) {
  train();
  step_of_a().rmse = 0.099;
  EXPECT_THAT(findings(), IsEmpty());
  step_of_a().rmse = 0.101;
  EXPECT_THAT(findings(), ElementsAre(is(rule::spike, "a")));
  limits_.spike_factor = 11;
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, all_may_speed_up_but_not_burst_or_explode) {
  train();
  move_all(0.039);
  EXPECT_THAT(findings(), IsEmpty());
  move_all(0.2);
  EXPECT_THAT(findings(), ElementsAre(is(rule::diverged, std::nullopt)));
  move_all(2);
  EXPECT_THAT(findings(), ElementsAre(is(rule::spike, "a"), is(rule::spike, "b"), is(rule::spike, "c"),
                                      is(rule::spike, "d.weight"), is(rule::diverged, std::nullopt)));
  next_.path = "step-1400";  // Ten times the usual gap explains it.
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, spike_ignores_a_step_within_the_dtypes_rounding) {
  a().type = dtype::bf16;
  train(1e-6);
  step_of_a().rmse = a().rms / 256;
  EXPECT_THAT(findings(), IsEmpty());
  step_of_a().rmse *= 1.01;
  EXPECT_THAT(findings(), ElementsAre(is(rule::spike, "a")));
}

TEST_F(audit_rules, spike_finds_a_lost_direction_in_a_step_of_ordinary_size) {
  train();
  step_of_a().cosine = 0.31;
  EXPECT_THAT(findings(), IsEmpty());
  step_of_a().cosine = 0.29;
  EXPECT_THAT(findings(), ElementsAre(is(rule::spike, "a")));
}

TEST_F(audit_rules, duplicate_names_the_original_and_spares_the_tensors) {
  train();
  next_.digest = "step-200";
  step_of_a() = {};
  ASSERT_THAT(findings(), ElementsAre(is(rule::duplicate, std::nullopt)));
  EXPECT_THAT(findings()[0].message, testing::HasSubstr("step-200"));
}

TEST_F(audit_rules, optimizer_state_is_finite_and_second_moments_are_not_negative) {
  next_.optimizer = {{.name = "0.exp_avg", .min = -1},
                     {.name = "0.exp_avg_sq", .min = 0},
                     {.name = "1.exp_avg", .inf = 1},
                     {.name = "1.exp_avg_sq", .min = -1e-30},
                     {.name = "2.exp_avg", .nan = 1}};
  EXPECT_THAT(findings(), ElementsAre(is(rule::optimizer, "1.exp_avg"), is(rule::optimizer, "1.exp_avg_sq"),
                                      is(rule::optimizer, "2.exp_avg")));
}

TEST_F(audit_rules, frozen_warns_once_when_a_moving_tensor_stops) {
  train();
  step_of_a().changed = 1;
  EXPECT_THAT(findings(), IsEmpty());
  step_of_a() = {};
  ASSERT_THAT(findings(), ElementsAre(is(rule::frozen, "a")));
  EXPECT_FALSE(findings()[0].is_error());
  past_.add(next_, moves_);
  next_.digest = "later";
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(audit_rules, half_overflow_warns_once_past_65504) {
  a().max = 65504;
  EXPECT_THAT(findings(), IsEmpty());
  a().max = 65505;
  ASSERT_THAT(findings(), ElementsAre(is(rule::half_overflow, "a")));
  EXPECT_FALSE(findings()[0].is_error());
  train();
  EXPECT_THAT(findings(), IsEmpty());
}

}  // namespace
}  // namespace gpudiff::audit
