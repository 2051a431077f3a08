#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpudiff {

/// A regular expression as Python writes it, compiled by PCRE2. Copies share it, and threads may too.
class expression {
 public:
  explicit expression(std::string const& pattern);

  /// The first match anywhere in `text`, then each group's, as parts of `text`. Empty if there is none. A group that
  /// took no part has no value.
  [[nodiscard]] std::vector<std::optional<std::string_view>> search(std::string_view text) const;
  [[nodiscard]] bool occurs_in(std::string_view text) const { return !search(text).empty(); }

 private:
  struct compiled;
  std::shared_ptr<compiled const> compiled_;
};

}  // namespace gpudiff
