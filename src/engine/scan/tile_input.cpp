#include "engine/scan/tile_input.hpp"

namespace gpudiff {

tile_input::tile_input(tensor const& input, std::uint64_t first_tile, std::uint64_t end_tile, bool needs_bytes,
                       int card)
    : input_{input},
      packed_{needs_bytes ? nullptr : weights::packed_tiles_of(input)},
      resident_{input.where.data->resident()} {
  if (resident_ != nullptr && (needs_bytes || resident_->card != card)) resident_ = nullptr;
  byte_range const range = range_of_tiles(input, first_tile, end_tile);
  if (resident_ != nullptr || input.where.data->plain_file() != nullptr || range.bytes == 0) return;
  reading(input, [&] {
    if (packed_ != nullptr) {
      packed_reader_.emplace(*packed_, position_in_packed(first_tile), range.bytes / sizeof(float));
    } else {
      reader_ = input.where.open(range.offset, range.bytes);
    }
  });
}

std::size_t tile_input::room_needed(std::uint64_t tile, std::uint32_t count) const {
  if (resident_ != nullptr) return kernels::resident_tile_bytes;
  return packed_ != nullptr ? packed_->tile_bytes(position_in_packed(tile), count)
                            : largest_read_gap + kernels::padded_bytes(input_.type, count);
}

tile_input::placed tile_input::add(kernels::batch& batch, std::uint64_t tile, std::uint32_t count, read_queue& reads) {
  return reading(input_, [&]() -> placed {
    if (packed_ != nullptr) {
      std::uint32_t const bytes = packed_->tile_bytes(position_in_packed(tile), count);
      kernels::operand const operand = kernels::add_packed_input(batch, bytes);
      packed_reader_->read(count, batch.input.subspan(operand.offset, bytes));
      return {operand, {}, packed_->code_bytes(count)};
    }
    std::uint64_t const offset = bytes_of(input_.type, tile * kernels::tile_elements);
    if (resident_ != nullptr) {
      return {kernels::add_resident_input(batch, input_.type, *resident_, input_.where.offset + offset),
              {},
              bytes_of(input_.type, count)};
    }
    batch.input_used += read_gap(input_.where.offset + offset, &batch.input[batch.input_used]);
    kernels::operand const operand = kernels::add_input(batch, input_.type, count);
    byte_span const room = batch.input.subspan(operand.offset, bytes_of(input_.type, count));
    if (reader_) {
      reader_->read(room);
    } else {
      reads.add(input_, offset, room);
    }
    weights::packed_source const* const decoded = reader_ ? weights::packed_tiles_of(input_) : nullptr;
    return {operand, room, decoded != nullptr ? decoded->code_bytes(count) : room.size()};
  });
}

}  // namespace gpudiff
