#pragma once

#include "lineage/tensor_links.hpp"

namespace gpudiff::lineage {

/// What the sketches say of two models. There is one for each pair, so it is small.
struct relation {
  /// Over the tensors that `diff` would pair: the L2 distance, and each side's norm.
  float distance = 0;
  std::array<float, 2> norms{};
  /// Over the tensors of one descent: the squared distance, and how many values that covers.
  double squares = 0;
  std::uint64_t values = 0;
  /// The mean of the matrices' relative distances, so that those which a LoRA left alone count.
  float cost = 0;
  /// Half of the smaller's matrices are near their partners.
  bool are_related = false;
  /// One lacks some of the other's layers.
  bool is_subset = false;
};

/// Every model against every other.
class relations {
 public:
  /// The models must outlive it.
  relations(std::vector<sketched_model const*> const& models, unsigned threads, activity const& watcher);

  [[nodiscard]] std::size_t size() const { return models_.size(); }
  [[nodiscard]] indexed_model const& model(std::size_t i) const { return models_[i]; }
  /// Of two different models, in either order.
  [[nodiscard]] relation const& of(std::size_t a, std::size_t b) const {
    return a < b ? rows_[a][b - a - 1] : rows_[b][a - b - 1];
  }
  [[nodiscard]] double squares(std::size_t a, std::size_t b) const { return a == b ? 0 : of(a, b).squares; }
  /// An estimate of what `diff` gives for A and B. NaN if nothing pairs.
  [[nodiscard]] double rel_l2(std::size_t a, std::size_t b) const;

 private:
  void fill_row(std::size_t a, std::span<std::vector<std::size_t> const> groups);

  std::vector<indexed_model> models_;
  /// For each model, those after it.
  std::vector<std::vector<relation>> rows_;
};

}  // namespace gpudiff::lineage
