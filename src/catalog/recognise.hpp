#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "catalog/catalog.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff {

/// A component's tensors in a model.
struct component_match {
  component const* kind;
  /// The component's, or empty if the model is the bare component.
  std::string prefix;
  std::vector<tensor const*> tensors;
  /// Keys that are absent or have another shape.
  std::vector<std::string> missing;

  [[nodiscard]] std::string bare_name(tensor const& entry) const { return entry.name.substr(prefix.size()); }
};

struct near_miss {
  std::string name;
  std::string reason;
  std::vector<std::string> missing;
};

/// What a model is, from names and shapes alone.
struct recognition {
  std::shared_ptr<catalog const> tables;
  /// Null if none fits.
  architecture const* verdict = nullptr;
  /// The verdict's components, then any others that are complete. No two have the same tensors.
  std::vector<component_match> components;
  std::size_t components_of_verdict = 0;
  /// Components of which most is there.
  std::vector<component_match> damaged;
  /// The whole model that it comes closest to, if it is none.
  architecture const* intended = nullptr;
  /// The tensors of the verdict's components, and of all complete ones.
  std::unordered_set<tensor const*> needed;
  std::unordered_set<tensor const*> recognised;

  [[nodiscard]] component_match const* find(std::string_view class_name) const;
  /// Whether the architecture needs it, or it is a marker or a buffer that goes with the architecture.
  [[nodiscard]] bool belongs(tensor const& entry) const;
  [[nodiscard]] bool is_unknown(tensor const& entry) const;
  [[nodiscard]] std::vector<near_miss> near_misses() const;
};

recognition recognise(checkpoint const& index, std::shared_ptr<catalog const> tables);

/// The first component of a class that is complete in `index`, with its prefix or bare.
std::optional<component_match> find_class(checkpoint const& index, catalog const& tables, std::string_view class_name);

}  // namespace gpudiff
