#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "rules/figures.hpp"

namespace gpudiff::audit {

/// What the good checkpoints so far showed of one tensor. Its size does not grow with the run.
struct tensor_history {
  static constexpr std::size_t memory = 3;

  std::size_t checkpoints = 0;
  std::size_t steps = 0;
  double largest_value = 0;
  double largest_step = 0;
  /// The most recent first.
  std::array<double, memory> recent_largest{};
  std::array<tensor_step, memory> recent_steps{};

  [[nodiscard]] double usual_step() const;
  [[nodiscard]] double lowest_cosine() const;
  /// A bias that starts at zero, or a layer that has never moved, has not yet shown how large it will get.
  [[nodiscard]] bool is_settled() const;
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
  /// The gap from the last good checkpoint to `path` over the longest gap so far, by the numbers in their names.
  [[nodiscard]] double gap_ratio(std::string const& path) const;

 private:
  std::optional<checkpoint_figures> last_;
  std::unordered_map<std::string, tensor_history> tensors_;
  std::map<std::string, std::string> paths_by_digest_;
  tensor_history unseen_;
  double longest_gap_ = 0;
};

}  // namespace gpudiff::audit
