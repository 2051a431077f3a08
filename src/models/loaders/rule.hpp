#pragma once

#include <optional>
#include <string>
#include "core/expression.hpp"
#include "core/value.hpp"

namespace gpudiff {

/// One of transformers' renames or conversions, for the model that it belongs to.
class loading_rule {
 public:
  /// `scopes` are the starts of the names that it is for, the first that fits being cut off before it is tried.
  loading_rule(value entry, std::vector<std::string> scopes);

  struct match {
    /// One for each target: a conversion may split a tensor.
    std::vector<std::string> names;
    /// Which of the rule's sources it is.
    std::size_t source;
  };
  [[nodiscard]] std::optional<match> apply(std::string const& name) const;

  [[nodiscard]] std::string const& pattern() const { return entry_["pattern"].text(); }
  [[nodiscard]] std::size_t sources() const { return entry_["groups"].items().size(); }
  /// It renames each source to a target of its own, but only in a file that has its first source: `norm0` to `norm1`,
  /// and `norm1` to `norm2`.
  [[nodiscard]] bool shifts_names() const { return entry_["together"].is_true(); }
  /// What is done to the values. None for a rename.
  [[nodiscard]] array const& steps() const { return entry_["steps"].items(); }

 private:
  value entry_;
  std::vector<std::string> scopes_;
  expression sources_;
};

}  // namespace gpudiff
