#pragma once

#include "lineage/sketched_model.hpp"

// Which sketches of two models belong together.
namespace gpudiff::lineage {

/// A model's sketches, ordered so that two models pair by name in one walk.
struct indexed_model {
  sketched_model const* source;
  /// Each of these has an item for each tensor. `keys` ascend, and are equal for one name and shape.
  std::vector<sketched_tensor const*> tensors{};
  std::vector<std::uint32_t> keys{};
  /// Equal for one shape and its transpose.
  std::vector<std::uint32_t> forms{};
  std::vector<std::uint64_t> values{};
  std::vector<bool> is_matrix{};
  /// The places of the tensors that can show descent: matrices, or in a model without any, what comes nearest.
  std::vector<std::uint32_t> matrices{};

  [[nodiscard]] sketched_tensor const& at(std::uint32_t place) const { return *tensors[place]; }
};

std::vector<indexed_model> index_models(std::vector<sketched_model const*> const& models);

struct tensor_link {
  std::uint32_t a, b;
  bool is_transposed = false;
  /// `diff` would pair the two, since it takes names first.
  bool is_of_diff = true;
  /// One was made from the other, if the models are related at all. A name may have moved to another layer.
  bool is_of_descent = true;
};

struct tensor_links {
  std::vector<tensor_link> links;
  /// One model lacks some of the other's layers.
  bool is_subset = false;
};

/// By names, and by content where that finds more matrices that are near.
tensor_links link_tensors(indexed_model const& a, indexed_model const& b);

/// Whether two tensors are too near for independent ones.
bool is_near(double squared_distance, sketch const& a, sketch const& b);
bool is_near(sketched_tensor const& a, sketched_tensor const& b, bool is_transposed);

}  // namespace gpudiff::lineage
