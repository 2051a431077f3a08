#pragma once

#include <string>
#include <vector>

#include <optional>
#include "formats/checkpoint.hpp"

namespace gpudiff::weights {

/// What a model's settings say of its quantization.
struct declaration {
  /// Of the tensors that it covers.
  std::string prefix{};
  /// In lower case, as `quant_method` spells it. Empty where nothing is declared.
  std::string method{};
  value settings{};
  /// Why what it declares cannot be known, if it cannot. It starts with the name of the file.
  std::string problem{};
  /// Of the method and its settings, for the identity of the weights that they decode.
  std::string digest{};

  [[nodiscard]] bool is_known() const;
  /// The first key that is set and that components/quantization.json lacks. Empty if there is none.
  [[nodiscard]] std::string unknown_key() const;
  /// The fewest bits that its groups give integer weights, if they give any.
  [[nodiscard]] std::optional<std::uint32_t> fewest_integer_bits() const;
  /// The sides of the boxes that share a scale, as far as the settings give them.
  [[nodiscard]] std::vector<std::uint64_t> box_sides() const;
};

/// At most one for each prefix.
std::vector<declaration> declarations_of(checkpoint const& stored);

}  // namespace gpudiff::weights
