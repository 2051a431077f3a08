#pragma once

#include <deque>
#include "models/loaders/loader.hpp"
#include "models/pairing.hpp"

namespace gpudiff {

/// The rules of `pair_models` that follow the loader of a side's config.json, for each part of a pipeline that has one.
/// A side without a config is loaded as the other is, wrappers forgiven.
class live_pairing {
 public:
  /// `selected` are all the tensors that are being paired.
  struct input {
    checkpoint const& index;
    std::span<tensor const* const> selected;
  };
  live_pairing(pairing& result, input a, input b) : result_{result}, inputs_{b, a} {}

  /// Lists what a side's own loader would not find.
  void find_missed();
  /// By live names, through the loaders' renames, fusions and splits.
  void pair_live_names();
  /// Fills the result's `unloadable`.
  void find_unloadable();
  void pair_ties();
  /// Takes what the loader drops out of the unpaired, and marks the pairs of such buffers.
  void set_aside_ignored();

  /// Whether the side's config says that its head is a tensor of its own.
  [[nodiscard]] bool has_untied_head(bool is_a) const;

 private:
  /// One side of a model with a config of its own.
  struct side {
    std::shared_ptr<loader const> rules;
    bool is_a;
    /// The config is its own, and its files are those that the loader reads.
    bool is_strict;
    /// Of its tensors' names.
    std::string prefix;
    std::vector<std::string> inner_prefixes;

    [[nodiscard]] bool holds(tensor const& entry) const;
    [[nodiscard]] std::string own_name(tensor const& entry) const { return entry.name.substr(prefix.size()); }
    [[nodiscard]] live_place place_of(tensor const& entry) const;
  };
  /// B's, then A's, so that `is_a` indexes it.
  using sides = std::array<side, 2>;

  /// Made when first needed: two models with equal names need none.
  std::vector<sides> const& parts();
  [[nodiscard]] bool has_unpaired() const { return !result_.only_in_a.empty() || !result_.only_in_b.empty(); }
  [[nodiscard]] std::vector<tensor const*> unpaired_in(side const& one) const;
  void pair_leftovers(sides const& part);
  void turn_equal_names(sides const& part);
  void pair_ties_of(side const& having, side const& lacking);

  pairing& result_;
  std::array<input, 2> inputs_;
  std::optional<std::vector<sides>> parts_;
};

}  // namespace gpudiff
