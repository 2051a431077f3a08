#include "kernels/backend.hpp"

#include <cstring>
#include <stdexcept>

#include "core/shape.hpp"
#include "kernels/common/combine.hpp"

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

operand add_resident_input(batch& target, dtype type, memory_view const& view, u64 first_byte) {
  resident_tile const tile{first_byte, view};
  auto const bytes = static_cast<u32>(sizeof tile - (memory_view::most_axes - view.rank) * sizeof(memory_view::axis));
  operand placed = make_operand(type, add_input(target, dtype::u8, bytes).offset);
  std::memcpy(&target.input[placed.offset], &tile, bytes);
  placed.resident = view.rank == 0 && (view.address + first_byte) % 16 == 0 ? residence::aligned : residence::scattered;
  return placed;
}

std::size_t combine_tile_bytes(std::size_t inputs) {
  return round_up(sizeof(combine_tile) + inputs * sizeof(combine_term), operand_alignment);
}

operand add_combine_tile(batch& target, combine_rule const& rule, std::span<combine_term const> terms) {
  operand const placed = add_input(target, dtype::u8, static_cast<u32>(combine_tile_bytes(terms.size())));
  combine_tile const tile{rule, static_cast<u32>(terms.size())};
  std::memcpy(&target.input[placed.offset], &tile, sizeof tile);
  std::memcpy(&target.input[placed.offset + sizeof tile], terms.data(), terms.size_bytes());
  return placed;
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
