#include "formats/pickle/write.hpp"

#include <bit>
#include <utility>

#include "core/bytes.hpp"
#include "core/json.hpp"
#include "core/utf8.hpp"

namespace gpudiff::pickle {

writer::writer() {
  op(opcode::proto);
  bytes_ += '\x02';
}

writer& writer::op(opcode code) {
  append_little(bytes_, code);
  return *this;
}

writer& writer::integer(std::int64_t number) {
  if (std::in_range<std::uint8_t>(number)) {
    append_little(op(opcode::binint1).bytes_, static_cast<std::uint8_t>(number));
  } else if (std::in_range<std::int32_t>(number)) {
    append_little(op(opcode::binint).bytes_, static_cast<std::int32_t>(number));
  } else {
    op(opcode::long1).bytes_ += '\x08';
    append_little(bytes_, number);
  }
  return *this;
}

writer& writer::text(std::string_view content) {
  std::string valid;
  while (!content.empty()) append_character(valid, take_character(content).value_or(replacement_character));
  append_little(op(opcode::binunicode).bytes_, static_cast<std::uint32_t>(valid.size()));
  bytes_ += valid;
  return *this;
}

writer& writer::global(std::string_view module, std::string_view name) {
  op(opcode::global).bytes_ += formatted("{}\n{}\n", module, name);
  return *this;
}

writer& writer::tuple_of(std::vector<std::uint64_t> const& numbers) {
  op(opcode::mark);
  for (std::uint64_t const number : numbers) integer(static_cast<std::int64_t>(number));
  return op(opcode::tuple);
}

writer& writer::scalar(value const& content) {
  if (content.is_null()) return op(opcode::none);
  if (content.if_flag() != nullptr) return op(content.is_true() ? opcode::newtrue : opcode::newfalse);
  if (auto const whole = content.if_integer()) return integer(*whole);
  std::optional<double> const real = content.if_number();
  if (!real) return text(plain_text(content));
  append_little(op(opcode::binfloat).bytes_, __builtin_bswap64(std::bit_cast<std::uint64_t>(*real)));
  return *this;
}

std::string writer::finish() { return std::move(op(opcode::stop).bytes_); }

}  // namespace gpudiff::pickle
