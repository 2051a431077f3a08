#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "audit/rules/figures.hpp"
#include "audit/rules/rules.hpp"

namespace gpudiff::audit {
namespace {

using testing::HasSubstr;

/// A random walk of eight matrices in two models, saved every 100 steps. The walk itself is the sketch.
class audit_divergence : public testing::Test {
 protected:
  audit_divergence() {
    for (char const* name : {"d.0", "d.1", "d.2", "d.3", "g.0", "g.1", "g.2", "g.3"})
      next_.tensors.push_back({.name = name, .dims = {100, 100}, .min = -4, .max = 4, .rms = 1});
    next_.step = 0;
    next_.sketch.resize(256);
    shake(1);
    moves_.resize(next_.tensors.size());
    past_.add(next_, moves_);
  }

  void shake(double size) {
    for (double& bucket : next_.sketch) bucket += (random_() & 1U) != 0 ? size : -size;
  }

  void advance(double size, double gap = 100, double growth = 1) {
    next_.step = next_.step.value_or(0) + gap;
    next_.path = next_.digest = "save-" + std::string(1, static_cast<char>('a' + ++saves_));
    moves_.assign(next_.tensors.size(), tensor_step{10'000, size, 3 * size, 0.99});
    for (tensor_figures& t : next_.tensors) t.rms *= growth;
    shake(size);
    if (past_.last() == nullptr) lose_the_baseline();
  }

  /// The messages of all errors.
  [[nodiscard]] std::string errors() const {
    std::string all;
    for (finding const& found : judge(next_, past_.last(), moves_, past_, {10, 10, 16384}))
      all += found.is_error() ? found.message : "";
    return all;
  }

  /// Takes `next_` in if it is good.
  bool passes() {
    bool const is_good = errors().empty();
    if (is_good) past_.add(next_, moves_);
    return is_good;
  }

  void train(std::vector<double> const& sizes) {
    for (double const size : sizes) {
      advance(size);
      ASSERT_TRUE(passes()) << errors();
    }
  }

  /// How many of these losses pass, at the start of a run.
  std::size_t losses_passing(std::vector<double> const& losses) {
    past_ = {};
    for (std::size_t i = 0; i < losses.size(); ++i) {
      advance(0.01);
      next_.loss = losses[i];
      if (!passes()) return i;
    }
    return losses.size();
  }

  void lose_the_baseline() { moves_.assign(moves_.size(), std::nullopt); }

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int saves_ = 0;
  checkpoint_figures next_{.path = "save-a", .digest = "save-a"};
  steps moves_;
  history past_;
};

TEST_F(audit_divergence, a_small_step_is_a_burst_at_15_times_the_usual) {
  train({0.002, 0.002, 0.002});
  advance(0.029);
  EXPECT_EQ(errors(), "");
  for (auto& move : moves_) move = tensor_step{10'000, 0.032};
  EXPECT_THAT(errors(), HasSubstr("the weights moved 16 times as far as usual"));
}

TEST_F(audit_divergence, a_step_of_half_the_weights_is_a_burst_at_4_times_the_usual) {
  train({0.15, 0.15, 0.15});
  advance(0.59);
  EXPECT_EQ(errors(), "");
  for (auto& move : moves_) move = tensor_step{10'000, 0.61};
  EXPECT_THAT(errors(), HasSubstr("moved 4 times"));
}

TEST_F(audit_divergence, a_longer_gap_or_a_pace_from_long_ago_explains_a_step) {
  train({0.05, 0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0.05});
  advance(1, 2000);
  EXPECT_EQ(errors(), "");
}

TEST_F(audit_divergence, a_burst_in_one_of_two_models_is_named) {
  train({0.1, 0.1, 0.1});
  advance(0.1);
  for (std::size_t i = 4; i < 8; ++i) moves_[i] = tensor_step{10'000, 0.6};
  EXPECT_THAT(errors(), HasSubstr("under 'g'"));
}

TEST_F(audit_divergence, a_rollback_names_where_it_went_with_or_without_the_baseline) {
  train({0.01});
  std::vector<double> const early = next_.sketch;
  train({0.01, 0.01, 0.01, 0.01, 0.01});
  next_.sketch = early;
  advance(0.005);
  EXPECT_THAT(errors(), HasSubstr("their distance to save-b is"));
  lose_the_baseline();
  EXPECT_THAT(errors(), HasSubstr("went back"));
  past_.restart_from(next_, moves_);
  train({0.01, 0.01, 0.01, 0.01});
}

TEST_F(audit_divergence, without_the_baseline_sketches_show_a_new_model_and_a_burst) {
  train({0.02, 0.02, 0.02});
  advance(0.02);
  lose_the_baseline();
  EXPECT_EQ(errors(), "");
  shake(0.5);
  EXPECT_THAT(errors(), HasSubstr("by their sketches"));
  next_.sketch.assign(256, 0);
  shake(1);
  EXPECT_THAT(errors(), HasSubstr("re-initialised"));
}

TEST_F(audit_divergence, without_sketches_or_baseline_a_jump_in_rms_still_shows) {
  next_.sketch.clear();
  past_ = {};
  train({0.01, 0.01, 0.01});
  advance(0.01, 100, 2);
  lose_the_baseline();
  EXPECT_THAT(errors(), HasSubstr("moved 100 times"));
}

TEST_F(audit_divergence, steady_growth_is_one_runaway) {
  std::vector<int> flagged;
  for (int save = 1; save <= 14; ++save) {
    advance(0.5 * next_.tensors[0].rms, 100, 1.4);
    if (passes()) continue;
    flagged.push_back(save);
    EXPECT_THAT(errors(), HasSubstr("running away"));
    past_.restart_from(next_, moves_);
  }
  EXPECT_THAT(flagged, testing::ElementsAre(6));  // 1.4 to the sixth is the first power over 6.
}

TEST_F(audit_divergence, quadratic_growth_in_a_warm_up_is_no_runaway) {
  for (double save = 1; save <= 14; ++save) {
    advance(2 * save + 1, 100, std::pow((save + 1) / save, 2));
    ASSERT_TRUE(passes()) << errors();
  }
}

TEST_F(audit_divergence, equal_weights_pass_only_just_after_a_run_has_slowed_to_a_halt) {
  train({0.1, 0.05, 0.01, 0.002});
  moves_.assign(moves_.size(), tensor_step{});
  next_.step = 500;
  EXPECT_THAT(errors(), HasSubstr("equal those of"));
  next_.step = 405;
  EXPECT_EQ(errors(), "");
}

TEST_F(audit_divergence, a_loss_may_be_noisy_near_zero_or_negative) {
  EXPECT_EQ(losses_passing({2.1, 1.2, 2.6, 1.5, 1.4, 3.0, 2.4, 1.1}), 8);
  EXPECT_EQ(losses_passing({0.01, 0.002, 0.001, 0.0005, 0.6, 0.001, 0.004, 0.003}), 8);
  EXPECT_EQ(losses_passing({-1, -3, -4, -3.8, -4.2, -3.9}), 6);
  EXPECT_EQ(losses_passing({0, 0, 0, 0, 0, 0, 0}), 7);
}

TEST_F(audit_divergence, a_smaller_rise_in_the_loss_must_last_longer) {
  EXPECT_EQ(losses_passing({5.5, 5.2, 5, 4.9, 11}), 4);
  EXPECT_EQ(losses_passing({-1, -3, -4, -4.2, 2}), 4);
  EXPECT_EQ(losses_passing({3, 2.2, 2.1, 2, 2.9, 2.8, 2.8}), 5);
  EXPECT_EQ(losses_passing({0.03, 0.02, 0.01, 0.01, 0.1, 0.1, 0.1, 0.1}), 6);
  EXPECT_EQ(losses_passing({3, std::nan("")}), 1);
}

TEST_F(audit_divergence, a_loss_that_goes_on_rising_is_one_event) {
  ASSERT_EQ(losses_passing({5.5, 5.2, 5, 4.9, 11}), 4);
  past_.restart_from(next_, moves_);
  for (double const loss : {20, 50, 120, 100, 90, 80}) {
    advance(0.01);
    next_.loss = loss;
    ASSERT_TRUE(passes()) << errors();
  }
  advance(0.01);
  next_.loss = 500;
  EXPECT_THAT(errors(), HasSubstr("its loss is 500, far above the earlier best of 90"));
}

TEST(audit_roles, an_average_is_known_by_a_whole_word_and_stands_for_the_model_only_alone) {
  EXPECT_TRUE(is_average({"model_ema.head.weight"}));
  EXPECT_TRUE(is_average({"EMA/0.weight"}));
  EXPECT_FALSE(is_average({"semantic.schema.weight"}));
  std::vector<tensor_figures> tensors{{.name = "ema.w", .dims = {8, 8}}, {.name = "bias", .dims = {64}}};
  EXPECT_THAT(model_matrices(tensors), testing::ElementsAre(0));
  tensors.push_back({.name = "w", .dims = {8, 8}});
  EXPECT_THAT(model_matrices(tensors), testing::ElementsAre(2));
}

}  // namespace
}  // namespace gpudiff::audit
