#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace gpudiff {

static_assert(std::endian::native == std::endian::little, "files are read into numbers without swapping");

using byte_span = std::span<std::byte>;
using byte_view = std::span<std::byte const>;

inline byte_view bytes_in(std::string_view text) { return std::as_bytes(std::span{text}); }
inline byte_span writable_bytes_in(std::string& text) { return std::as_writable_bytes(std::span{text}); }

template <typename Number>
void append_little(std::string& out, Number number) {
  out.append(reinterpret_cast<char const*>(&number), sizeof number);
}

/// Reads a little-endian number at `offset`; throws if `bytes` is too short.
template <typename Number>
Number little_at(std::string_view bytes, std::size_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(Number)) {
    fail(errc::corrupt_file, "a record of {} bytes is too short for its fields", bytes.size());
  }
  Number number{};
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

}  // namespace gpudiff
