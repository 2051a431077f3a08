#pragma once

#include <memory>
#include <vector>

#include "formats/views/view.hpp"
#include "kernels/common/packed.hpp"
#include "weights/packed_matrix.hpp"

namespace gpudiff::weights {

/// A packed weight as F32. A scan takes its tiles still packed, for the kernels to decode. Any other read, such as
/// through a view, decodes on the host.
class packed_source final : public view_source {
 public:
  /// Tiles may start at multiples of this many values, where every kind of code starts a block and a word.
  static constexpr std::uint64_t start_alignment = 256;

  /// `parts` are the stored tensors, the codes first, and `layout` is all else that `matrix` was made from.
  packed_source(packed_matrix matrix, std::uint64_t count, std::string const& layout, std::span<tensor const> parts);

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override;

  [[nodiscard]] std::uint64_t code_bytes(std::uint64_t count) const { return matrix_.code_bytes(count); }
  /// The size of the `packed_tile` of `count` values from `first`.
  [[nodiscard]] std::uint32_t tile_bytes(std::uint64_t first, std::uint32_t count) const;

  /// Gives the tiles of a range from front to back. It must not outlive its source. For one thread.
  class tile_reader {
   public:
    tile_reader(packed_source const& owner, std::uint64_t first, std::uint64_t count);

    /// `out` is aligned like an operand, and has the next tile's `tile_bytes`.
    void read(std::uint32_t count, byte_span out);

   private:
    void read_column_groups();
    void hold_grid_rows(std::uint64_t first, std::uint64_t end);

    packed_source const& owner_;
    packed_matrix const& matrix_;
    std::uint64_t position_;
    std::uint64_t end_;
    std::unique_ptr<reader> codes_;
    std::vector<float> levels_;
    /// Empty where the groups are even.
    std::vector<std::uint32_t> column_groups_;
    std::uint64_t first_held_row_ = 0;
    std::uint64_t end_held_row_ = 0;
    std::vector<float> scales_, zeros_, biases_;
  };

 private:
  struct tile_plan {
    kernels::packed_tile header;
    std::uint64_t first_row, end_row;
    std::uint32_t bytes;
  };
  [[nodiscard]] tile_plan plan_tile(std::uint64_t first, std::uint32_t count) const;
  /// Rounded up to whole words, in which a transposed view must be read.
  [[nodiscard]] std::uint64_t code_bytes_to_read(std::uint64_t first, std::uint64_t count) const;

  packed_matrix matrix_;
  std::uint64_t count_;
};

/// The source whose tiles the kernels can decode for this tensor, which may be a slice of a weight. Else null.
packed_source const* packed_tiles_of(tensor const& entry);

/// About what reading a tensor takes from the disk.
std::uint64_t stored_bytes(tensor const& entry);

}  // namespace gpudiff::weights
