#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "catalog/key_table.hpp"
#include "core/value.hpp"

namespace gpudiff {

/// One network with fixed names and shapes. Components of one class can stand in for each other.
struct component {
  std::string name;
  std::string class_name;
  /// Before its keys in a whole model.
  std::string prefix;
  /// The prefix that loaders expect, if that is another.
  std::string usual_prefix;
  /// For a moving average, whose names have no dots: the component that it follows.
  std::string average_of;
  key_table keys;
};

struct architecture {
  std::string name;
  std::vector<std::string> classes;
  /// Its components have no prefix.
  bool bare = false;
  /// Patterns of further names that belong to it.
  std::vector<std::string> extras;
  /// Components to use where a class has several.
  std::vector<std::string> prefers;

  [[nodiscard]] bool is_broken() const { return name.ends_with("-BROKEN"); }
};

/// A user's additions: tables by name, and the content of a catalog.json, if any.
struct catalog_additions {
  std::map<std::string, key_table> tables;
  value settings;
};

struct catalog {
  std::vector<component> components;
  std::vector<architecture> architectures;
  /// The `classes` and `families` of components/catalog.json.
  object classes;
  array families;

  [[nodiscard]] component const* find(std::string_view name) const;
  /// `unet`, `vae`, `clip`, `ema` or empty.
  [[nodiscard]] std::string const& part_of(std::string_view class_name) const {
    return classes[class_name]["part"].text();
  }
};

/// A table with a built-in's name replaces it. One that nothing mentions is a component and an architecture of its own.
catalog make_catalog(catalog_additions const& additions);

std::shared_ptr<catalog const> builtin_catalog();

/// Newer exports leave this buffer out, so no component requires it.
inline bool is_position_ids(std::string_view name) { return name.ends_with("embeddings.position_ids"); }

inline bool is_moving_average(std::string_view name) { return name.starts_with("model_ema."); }

}  // namespace gpudiff
