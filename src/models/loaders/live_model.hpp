#pragma once

#include <deque>
#include "models/loaders/placed_tensors.hpp"

namespace gpudiff {

/// A checkpoint's tensors under the names and in the shapes that they have once transformers has loaded them, which are
/// those that PEFT knows. The checkpoint must outlive it.
class live_model {
 public:
  /// None unless the loaders' table has the model of `config`. Parts with a config of their own are left out.
  static std::optional<live_model> of(checkpoint const& index, value const& config);

  [[nodiscard]] loader const& rules() const { return *rules_; }
  /// All that the checkpoint gives values, with those that ties fill.
  [[nodiscard]] std::vector<std::string> names() const;
  /// The live tensor that a name means, whatever wraps it and whichever release spelled it.
  [[nodiscard]] std::optional<std::string> find(std::string const& name) const;

  /// Null if it is converted from stored tensors, or only filled by a tie.
  [[nodiscard]] tensor const* stored_as(std::string const& live) const;
  /// The stored tensors that it is converted from, if it is.
  [[nodiscard]] std::vector<tensor const*> sources_of(std::string const& live) const;
  /// Under its live name. None if the conversion cannot be followed.
  [[nodiscard]] std::optional<tensor> values_of(std::string const& live) const;
  /// What its sources hold if it, and any that is made with it, has the values in `changed`. In F32.
  [[nodiscard]] std::vector<tensor> stored_form(std::string const& live,
                                                std::map<std::string, tensor> const& changed) const;

  /// The groups of tied names that have values. Ties by pattern are among them only as far as they are stored.
  [[nodiscard]] std::vector<std::vector<std::string>> const& ties() const { return ties_; }
  [[nodiscard]] bool is_tied(std::string const& live) const;
  [[nodiscard]] bool is_filled_by_tie(std::string const& name) const;

 private:
  live_model(checkpoint const& index, loader rules);
  [[nodiscard]] placed_tensors::group const* group_of(std::string const& live) const;
  [[nodiscard]] std::vector<tensor> convert(placed_tensors::group const& stored) const;

  std::shared_ptr<loader const> rules_;
  placed_tensors placed_;
  /// For each live name, the first of its group.
  std::map<std::string, std::string> first_names_;
  std::vector<std::vector<std::string>> ties_;
  /// For each tied name that is not stored, one that is.
  std::map<std::string, std::string> fillers_;
};

}  // namespace gpudiff
