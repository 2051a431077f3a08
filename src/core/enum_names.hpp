#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// An enum that reports and stored state spell out declares `names_of_enum(Enum)`, with its names in order.
namespace gpudiff {

template <typename Enum>
concept named_enum = requires(Enum item) {
  names_of_enum(item);
};

template <named_enum Enum>
std::string_view name_of(Enum item) {
  return names_of_enum(item).at(static_cast<std::size_t>(item));
}

/// Empty unless `name` is exactly one of the enum's.
template <named_enum Enum>
std::optional<Enum> enum_named(std::string_view name) {
  auto const names = names_of_enum(Enum{});
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

template <named_enum Enum>
std::vector<std::string> enum_names() {
  auto const names = names_of_enum(Enum{});
  return {names.begin(), names.end()};
}

}  // namespace gpudiff
