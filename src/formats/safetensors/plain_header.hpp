#pragma once

#include <functional>
#include <string_view>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace gpudiff {

struct header_entry {
  std::string_view name;
  dtype type = dtype::f32;
  shape dims;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Reads a header that is spelled exactly as the safetensors library writes it, several times as fast as a JSON
/// parser. Gives up at anything else, perhaps after some entries, and returns false.
bool scan_plain_header(std::string_view text, std::function<void(std::string_view json)> const& take_metadata,
                       std::function<void(header_entry const&)> const& take_entry);

}  // namespace gpudiff
