#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "audit/rules/loss.hpp"

namespace gpudiff::audit {

/// The training steps between two saves. Both are 0 where that is not known.
struct interval {
  double length = 0;
  double middle = 0;
};

/// How far something moved (rms), and over which interval.
struct stride {
  double size = 0;
  interval over{};
};

/// What the good checkpoints so far showed of one tensor. Its size does not grow with the run.
struct tensor_history {
  static constexpr std::size_t memory = 3;
  static constexpr std::size_t stride_memory = 8;

  std::size_t checkpoints = 0;
  std::size_t steps = 0;
  /// The steps in which it moved.
  std::size_t strides = 0;
  /// It has stood still in a step since it first moved.
  bool has_paused = false;
  double largest_value = 0;
  double largest_step = 0;
  /// The most recent first.
  std::array<double, memory> recent_largest{};
  std::array<tensor_step, memory> recent_steps{};
  std::array<stride, stride_memory> recent_strides{};

  [[nodiscard]] double usual_step() const;
  [[nodiscard]] double lowest_cosine() const;
  /// A bias that starts at zero, or a layer that has never moved, has not yet shown how large it will get.
  [[nodiscard]] bool is_settled() const;
  /// Whether it stood still in a recent step, as an idle expert or a frozen layer does.
  [[nodiscard]] bool has_rested() const;
};

/// How the whole model moved into a checkpoint: medians over the matrices that moved.
struct model_pace {
  stride step{};
  double relative_step = 0;  ///< over the rms before it
  double growth = 1;         ///< of the rms
};

/// What is remembered of each good checkpoint as a whole.
struct waypoint {
  std::string path;
  model_pace pace;
  std::vector<double> sketch;
};

class history {
 public:
  /// Takes in a good checkpoint.
  void add(checkpoint_figures const& figures, steps const& moves);
  /// Takes as the new baseline a checkpoint that was accepted on purpose, or a bad one that training went on from.
  /// Its jump does not count as usual, and what follows is not held against what came before it.
  void restart_from(checkpoint_figures const& figures, steps const& moves);

  /// The last good checkpoint, or null.
  [[nodiscard]] checkpoint_figures const* last() const { return last_ ? &*last_ : nullptr; }
  [[nodiscard]] tensor_history const& of(std::string const& name) const;
  /// The path of a good checkpoint with these weights, or null.
  [[nodiscard]] std::string const* find_digest(std::string const& digest) const;

  /// From the last good checkpoint to `next`, by their steps, else by the numbers in their names.
  [[nodiscard]] interval interval_to(checkpoint_figures const& next) const;
  /// That interval over the longest so far, and at least 1.
  [[nodiscard]] double gap_ratio(checkpoint_figures const& next) const;
  [[nodiscard]] model_pace pace_to(checkpoint_figures const& next, steps const& moves) const;

  /// Since the last restart or change of structure, the oldest first.
  [[nodiscard]] std::vector<waypoint> const& trail() const { return trail_; }
  [[nodiscard]] loss_history const& losses() const { return losses_; }
  /// Whether the weights have grown at every save since a restart: that is still the same event.
  [[nodiscard]] bool is_still_growing() const { return still_growing_; }

 private:
  std::optional<checkpoint_figures> last_;
  std::unordered_map<std::string, tensor_history> tensors_;
  std::map<std::string, std::string> paths_by_digest_;
  tensor_history unseen_;
  double longest_gap_ = 0;
  std::vector<waypoint> trail_;
  loss_history losses_;
  bool still_growing_ = false;
};

/// Puts `latest` first, and drops the last.
template <typename T, std::size_t N>
void remember(std::array<T, N>& recent, T const& latest) {
  std::shift_right(recent.begin(), recent.end(), 1);
  recent[0] = latest;
}

/// A smaller growth of the rms from one save to the next is no part of a runaway.
constexpr double least_runaway_growth = 1.05;

/// Whether the two have sketches of matrices of the same sizes, which can be compared.
bool are_sketched_alike(checkpoint_figures const& a, checkpoint_figures const& b);

}  // namespace gpudiff::audit
