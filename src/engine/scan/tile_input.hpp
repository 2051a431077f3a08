#pragma once

#include <memory>
#include <optional>

#include "engine/scan/schedule.hpp"
#include "engine/scan/transfers.hpp"
#include "kernels/backend.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {

/// Brings consecutive tiles of one tensor into batches: straight from its file, through its reader, still packed,
/// or as their address on the GPU.
/// Errors name the file and the tensor.
class tile_input {
 public:
  /// With `needs_bytes` the host will look at a tile's values, so a packed weight is decoded there.
  /// `card` is the lane's.
  tile_input(tensor const& input, std::uint64_t first_tile, std::uint64_t end_tile, bool needs_bytes, int card);

  /// The most that `add` takes of a batch's input.
  [[nodiscard]] std::size_t room_needed(std::uint64_t tile, std::uint32_t count) const;

  struct placed {
    kernels::operand operand;
    /// Empty for a tile that is still packed, or stays on the GPU.
    byte_view bytes;
    /// What it takes in its file.
    std::uint64_t stored_bytes;
  };
  /// The bytes are there once `reads` is flushed.
  placed add(kernels::batch& batch, std::uint64_t tile, std::uint32_t count, read_queue& reads);

 private:
  [[nodiscard]] std::uint64_t position_in_packed(std::uint64_t tile) const {
    return input_.where.offset / sizeof(float) + tile * kernels::tile_elements;
  }

  tensor const& input_;
  weights::packed_source const* packed_;
  memory_view const* resident_;
  std::optional<weights::packed_source::tile_reader> packed_reader_;
  /// Null where the file is read directly.
  std::unique_ptr<reader> reader_;
};

}  // namespace gpudiff
