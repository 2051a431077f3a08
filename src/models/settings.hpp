#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

struct setting_difference {
  /// As A spells it, with dots between the keys of nested objects. As config.json does, against a GGUF.
  std::string key;
  /// Null where that side lacks it.
  value a;
  value b;
  /// Of two lists, the first position at which they differ.
  std::optional<std::size_t> first_difference{};
};

struct settings_comparison {
  std::vector<setting_difference> differences;
  /// Why some settings could not be compared.
  std::vector<std::string> gaps;
  /// Neither side has any.
  bool is_empty = false;
};

/// Compares config.json or GGUF metadata, less versions and paths. Between the two kinds, only settings that both have
/// a word for. `component_prefix` is that of the alignment.
settings_comparison compare_settings(checkpoint const& a, checkpoint const& b, std::string const& component_prefix);

}  // namespace gpudiff
