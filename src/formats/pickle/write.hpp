#pragma once

#include <string>
#include <string_view>

#include "core/value.hpp"
#include "formats/pickle/opcodes.hpp"

namespace gpudiff::pickle {

/// Writes protocol 2, the only one that `torch.load(weights_only=True)` reads without complaint.
class writer {
 public:
  writer();

  writer& op(opcode code);
  writer& integer(std::int64_t number);
  writer& text(std::string_view content);
  writer& global(std::string_view module, std::string_view name);
  writer& tuple_of(std::vector<std::uint64_t> const& numbers);
  /// A number, flag or string as itself; anything else as JSON text.
  writer& scalar(value const& content);

  std::string finish();

 private:
  std::string bytes_;
};

}  // namespace gpudiff::pickle
