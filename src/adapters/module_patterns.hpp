#pragma once

#include <map>
#include <optional>
#include <regex>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace gpudiff::adapters {

/// PEFT's `rank_pattern` or `alpha_pattern`: a module gets the number of the first regular expression that matches the
/// end of its name, from a dot on. An adapter may have one for each of its modules, so plain names are looked up.
class module_patterns {
 public:
  /// False for a pattern that is not understood.
  [[nodiscard]] bool add(std::string const& pattern, double number);
  [[nodiscard]] std::optional<double> number_of(std::string const& module) const;

 private:
  /// What may stand before a name.
  enum class start { nothing, dot, anything };

  /// The names of one form are found in one look-up.
  struct name_form {
    start after;
    /// For each character, whether it is a bare dot, which matches any.
    std::vector<bool> is_wildcard;

    bool operator<(name_form const& other) const {
      return std::tie(after, is_wildcard) < std::tie(other.after, other.is_wildcard);
    }
  };

  bool add_name(std::string_view pattern);

  /// Each pattern's number, in order. The others hold places in this.
  std::vector<double> numbers_;
  std::map<name_form, std::unordered_map<std::string, std::size_t>> names_;
  std::vector<std::pair<std::size_t, std::regex>> expressions_;
};

}  // namespace gpudiff::adapters
