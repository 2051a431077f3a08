#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include "core/value.hpp"

namespace gpudiff {

struct setting {
  /// As its file has it, with dots between the keys of nested objects.
  std::string spelling;
  value content;
};

/// The settings of one file, each under the key that today's loader would save it with.
struct setting_list {
  std::map<std::string, setting> stated{};
  /// What the loader takes where the file is silent. No value if that is computed in a way that the table cannot tell.
  std::map<std::string, std::optional<value>> implied{};
  /// Starts of keys about which nothing is implied, not even that they are unset.
  std::vector<std::string> unknown_parts{};

  /// Adds all of an object's settings but those that no model depends on: versions, paths, dtypes and quantization.
  void add(object const& members, std::string const& prefix = {});
  /// Null if it is unset, and none if that is not known.
  [[nodiscard]] std::optional<value> in_effect(std::string const& key) const;
};

struct setting_difference {
  /// As A spells it. As config.json does, against a GGUF. That of another file starts with the file's name.
  std::string key;
  /// Null where that side lacks it.
  value a;
  value b;
  /// Of two lists, the first position at which they differ.
  std::optional<std::size_t> first_difference{};
  /// False only for what is known to leave a model's output alone.
  bool changes_output = true;
};

struct settings_comparison {
  std::vector<setting_difference> differences{};
  /// The keys that one side states and the other leaves to its loader to compute.
  std::vector<std::string> undecided{};
  /// Why some settings could not be compared.
  std::vector<std::string> gaps{};
  /// Why a file that differs could not be read.
  std::vector<std::string> problems{};
  /// Neither side has any.
  bool is_empty = false;

  /// Compares every key that either states. `prefix` goes before the keys in the result.
  void compare(setting_list const& a, setting_list const& b, std::string const& prefix);
  /// For files whose defaults are not known: the keys that both state.
  void compare_shared(setting_list const& a, setting_list const& b, std::string const& prefix);
  /// Adds a difference unless the two are the same.
  void compare_one(std::string const& key, value const& a, value const& b);
};

bool same_setting(value const& a, value const& b);

}  // namespace gpudiff
