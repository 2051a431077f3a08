#pragma once

#include <functional>

#include "formats/source.hpp"

namespace gpudiff {

/// Copies a view's row-major bytes, from `offset` on, from its GPU to the host. Thread-safe.
using card_reader = std::function<void(memory_view const& view, std::uint64_t offset, byte_span out)>;

/// A caller's array, as DLPack describes it.
struct lent_array {
  std::uint64_t address;
  std::int32_t card;
  std::uint32_t element_bytes;
  shape dims;
  /// In bytes.
  std::vector<std::int64_t> steps;
};

/// Its row-major bytes, which are not copied. The memory must last, unchanged, for as long as they may be read.
location lent(lent_array const& given, card_reader from_card);

}  // namespace gpudiff
