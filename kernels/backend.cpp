#include "kernels/backend.hpp"

#include <stdexcept>

#include "core/shape.hpp"

namespace gpudiff::kernels {
namespace {

operand reserve(std::size_t& used, std::size_t capacity, dtype type, u32 count) {
  operand const placed = make_operand(type, used);
  used += padded_bytes(type, count);
  if (used > capacity) throw std::logic_error{"a batch was filled past its buffer"};
  return placed;
}

}  // namespace

operand make_operand(dtype type, std::size_t offset) {
  dtype_traits const& traits = traits_of(type);
  u32 const blocks_per_group = type == dtype::f4 ? 4 : 1;  // Decoders work on eight values at a time.
  return {.offset = static_cast<u32>(offset),
          .type = type,
          .blocked = is_blocked(type),
          .block_values = static_cast<u16>(traits.block_values * blocks_per_group),
          .block_bytes = static_cast<u16>(traits.block_bytes * blocks_per_group)};
}

operand add_input(batch& target, dtype type, u32 count) {
  return reserve(target.input_used, target.input.size(), type, count);
}

operand add_packed_input(batch& target, u32 bytes) {
  return {.offset = add_input(target, dtype::u8, bytes).offset, .blocked = true, .packed = true};
}

operand add_output(batch& target, dtype type, u32 count) {
  return reserve(target.output_used, target.output.size(), type, count);
}

std::size_t padded_bytes(dtype type, u32 count) { return round_up(bytes_of(type, count), operand_alignment); }

void clear(batch& target) {
  target.input_used = 0;
  target.output_used = 0;
  target.segments.clear();
  target.partials.clear();
  target.bins.clear();
}

}  // namespace gpudiff::kernels
