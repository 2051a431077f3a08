#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace gpudiff {

struct table_key {
  std::string name;
  std::vector<std::int64_t> dims;  ///< -1 stands for any size

  [[nodiscard]] bool fits(shape const& actual) const;
};
using key_table = std::vector<table_key>;

/// Reads lines of `name [d0,d1]`, or of `name,[d0, d1]` as `inspect --keys` prints them.
key_table parse_key_table(std::string_view text);

/// The blocks of components/*.keys, which expand to tables.
class key_blocks {
 public:
  explicit key_blocks(std::string_view text);

  /// Expands a block's name and arguments. Models repeat their blocks, so each result is kept.
  key_table const& expand(std::vector<std::string> const& call);

 private:
  struct block {
    std::vector<std::string> parameters;
    std::vector<std::vector<std::string>> lines;
  };

  std::map<std::string, block> blocks_;
  std::map<std::vector<std::string>, key_table> expanded_;
};

}  // namespace gpudiff
