#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace gpudiff {

/// The places of the names, as `natural_less` orders them. It is quickest for names that are in that order already, or
/// in that of their bytes, as the safetensors library writes them.
std::vector<std::size_t> natural_order(std::span<std::string_view const> names);

}  // namespace gpudiff
