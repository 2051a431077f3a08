#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <stdexcept>

#include "formats/source.hpp"

namespace gpudiff {

/// What a view takes from another source. From the view's byte `start` on, each `unit` of its bytes is made from `span`
/// bytes of the input, which lie `step` after those of the unit before. By default any byte needs all of the input.
struct view_input {
  location where;
  std::uint64_t bytes;
  std::uint64_t unit = UINT64_MAX;
  std::uint64_t step = bytes;
  std::uint64_t start = 0;
  std::uint64_t span = step;
};

struct view_recipe {
  /// With the inputs, it must settle every byte.
  std::string settings;
  /// Errors name the first.
  std::vector<view_input> inputs;
  /// That of an input holds instead, if it is worse.
  access pattern = access::gather;
};

/// A source that is computed from others as it is read.
class view_source : public source {
 public:
  explicit view_source(view_recipe recipe);

  [[nodiscard]] access pattern() const override { return pattern_; }
  [[nodiscard]] std::string origin() const override { return inputs_[0].where.data->origin(); }
  void extents(std::uint64_t offset, std::uint64_t bytes, std::vector<file_range>& out) const final;
  [[nodiscard]] hash128 identity() const final { return identity_; }

 private:
  std::vector<view_input> inputs_;
  access pattern_;
  hash128 identity_{};
};

/// A view with no state of its own. Its readers may refer to what `open` holds.
using view_opener = std::function<std::unique_ptr<reader>(std::uint64_t offset, std::uint64_t bytes)>;
location view_of(view_recipe recipe, view_opener open);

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
