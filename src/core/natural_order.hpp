#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace gpudiff {

struct ordered_names {
  /// As `natural_less` orders them.
  std::vector<std::size_t> places;
  /// One that occurs twice.
  std::optional<std::string_view> repeated{};
};

/// It is quickest for names that are in natural order already, or in that of their bytes, as the safetensors library
/// writes them.
ordered_names natural_order(std::span<std::string_view const> names);

}  // namespace gpudiff
