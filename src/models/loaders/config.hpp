#pragma once

#include <string>
#include "core/value.hpp"

namespace gpudiff {

inline constexpr char const* tie_key = "tie_word_embeddings";

/// A config.json, or a part of one, with what the loaders' table knows of its class.
struct typed_config {
  /// It finds its type in `model_type` or `_class_name`.
  explicit typed_config(value const& content);
  typed_config(value content, std::string type_name);

  value stated;
  /// Empty for a config of another library.
  std::string type;
  /// Null if the table lacks the type.
  value entry;

  /// Such as `text_config`. Keys are joined by dots, and an empty one is the config itself.
  [[nodiscard]] typed_config part(std::string const& key) const;
  /// As stated, under any of its names, or else its plain default.
  [[nodiscard]] value const& setting(std::string const& key) const;
  /// Likewise, but none if it is left to a default that the class computes from other settings.
  [[nodiscard]] std::optional<std::uint64_t> sure_count(std::string const& key) const;
  [[nodiscard]] bool ties_embeddings() const;
};

}  // namespace gpudiff
