#include "audit/rules/history.hpp"

#include <gmock/gmock.h>

namespace gpudiff::audit {
namespace {

/// Adds a checkpoint of one tensor, `w`.
void add(history& past, std::string const& path, double largest = 1, std::optional<tensor_step> step = {}) {
  past.add({.path = path, .digest = "of " + path, .tensors = {{.name = "w", .min = -largest}}}, {step});
}

/// A history in which `w` had these largest values, and moved by `step` between them.
history with_sizes(std::vector<double> const& sizes, double step) {
  history past;
  for (double const size : sizes) add(past, "any", size, tensor_step{.rmse = step});
  return past;
}

TEST(audit_history, knows_its_last_checkpoint_and_the_first_with_each_digest) {
  history past;
  EXPECT_EQ(past.last(), nullptr);
  add(past, "first");
  past.add({.path = "copy", .digest = "of first"}, {});
  EXPECT_EQ(past.last()->path, "copy");
  EXPECT_THAT(past.find_digest("of first"), testing::Pointee(std::string{"first"}));
  EXPECT_EQ(past.find_digest("other"), nullptr);
  EXPECT_EQ(past.of("w").checkpoints, 1);
  EXPECT_EQ(past.of("w").steps, 0);
  EXPECT_EQ(past.of("unseen").checkpoints, 0);
}

TEST(audit_history, forgets_a_step_after_three_more_but_keeps_the_extremes) {
  history past;
  add(past, "a", 9, tensor_step{.rmse = 5, .cosine = 0.5});
  for (double const step : {1, 2}) add(past, "b", 1, tensor_step{.rmse = step, .cosine = 0.9});
  EXPECT_EQ(past.of("w").usual_step(), 5);
  EXPECT_EQ(past.of("w").lowest_cosine(), 0.5);
  add(past, "c", 1, tensor_step{.rmse = 1, .cosine = 0.95});
  EXPECT_EQ(past.of("w").usual_step(), 2);
  EXPECT_EQ(past.of("w").lowest_cosine(), 0.9);
  EXPECT_EQ(past.of("w").largest_step, 5);
  EXPECT_EQ(past.of("w").largest_value, 9);
}

TEST(audit_history, a_tensor_settles_once_it_has_moved_and_stopped_doubling) {
  EXPECT_TRUE(with_sizes({1, 1.5, 1.9}, 0.1).of("w").is_settled());
  EXPECT_TRUE(with_sizes({0, 1, 1, 1}, 0.1).of("w").is_settled());
  EXPECT_FALSE(with_sizes({1, 1}, 0.1).of("w").is_settled());
  EXPECT_FALSE(with_sizes({1, 1.5, 2}, 0.1).of("w").is_settled());
  EXPECT_FALSE(with_sizes({1, 1, 1}, 0).of("w").is_settled());
}

TEST(audit_history, measures_a_gap_by_the_largest_whole_number_in_the_file_name) {
  history past;
  add(past, "run9999/epoch=1-step=100-loss=0.98765.ckpt");
  EXPECT_EQ(past.gap_ratio({.path = "step=5000"}), 1);  // There is no gap to compare with yet.
  add(past, "run9999/epoch=1-step=300-loss=0.87654.ckpt");
  add(past, "run9999/epoch=2-step=400-loss=0.76543.ckpt");
  EXPECT_EQ(past.gap_ratio({.path = "run9999/epoch=3-step=1400-loss=0.65432.ckpt"}), 5);
  EXPECT_EQ(past.gap_ratio({.path = "step=450"}), 1);
  EXPECT_EQ(past.gap_ratio({.path = "final"}), 1);
}

}  // namespace
}  // namespace gpudiff::audit
