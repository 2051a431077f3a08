#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "formats/advancing_reader.hpp"

namespace gpudiff {

/// A reader of any range of `total_bytes` that can only be made in whole units, of which the last may be short.
/// `make(number, out)` is called once for each unit that the range touches, in order.
template <typename Make>
std::unique_ptr<reader> read_in_units(std::uint64_t offset, std::uint64_t unit_bytes, std::uint64_t total_bytes,
                                      Make make) {
  return read_from(offset, [=, held = std::vector<std::byte>{}](std::uint64_t at, byte_span out) mutable {
    if (at > total_bytes || out.size() > total_bytes - at) throw std::logic_error{"read past the end of a source"};
    while (!out.empty()) {
      std::uint64_t const inside = at % unit_bytes;
      std::uint64_t const size = std::min(unit_bytes, total_bytes - (at - inside));
      std::size_t const taken = std::min<std::uint64_t>(out.size(), size - inside);
      if (taken == size) {
        make(at / unit_bytes, out.first(size));
      } else {
        if (inside == 0 || held.empty()) {
          held.resize(size);
          make(at / unit_bytes, byte_span{held});
        }
        std::memcpy(out.data(), &held[inside], taken);
      }
      at += taken;
      out = out.subspan(taken);
    }
  });
}

}  // namespace gpudiff
