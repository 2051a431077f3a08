#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/common/elements.hpp"
#include "kernels/common/segment.hpp"
#include "kernels/matrix_unit.hpp"

namespace gpudiff::kernels {

struct combine_tile;
struct packed_tile;

/// In floats.
constexpr std::size_t product_scratch = tile_elements;

/// A decoder may write this many values past the last.
constexpr u32 decoding_slack = 16;

/// The kernels of one instruction set. Each is written for the common case and returns false to decline a tile, of a
/// rare type or with NaN or infinity in it; the scalar kernel then does that tile from the start.
struct vector_kernels {
  char const* target;
  bool (*reads)(dtype type);
  /// `squares` is null, or what `pair_sums` gave for `a` against its own type. It saves work, and changes no bit.
  bool (*moments)(segment const& work, elements a, double const* squares, moments_partial& result);
  /// `moments` of F32 values. Even if it declines them, it has counted the upper half of each pattern.
  bool (*counting_moments)(elements a, u32 count, u32* bins, moments_partial& result);
  bool (*pair_sums)(segment const& work, elements a, elements b, pair_partial& result);
  bool (*row_pieces)(segment const& work, elements a, elements b, piece_sums* out);
  bool (*rows)(segment const& work, elements a, elements b, row_sums* out, rows_partial& result);
  bool (*sigmoid_sum)(elements a, u32 count, sigmoid_partial& result);
  bool (*transform)(segment const& work, elements a, elements b, u8* out, loss_partial& result);
  bool (*count_digits)(elements a, u32 count, digit_query const& query, u32* bins);
  bool (*decode_blocks)(dtype type, u8 const* data, u32 count, float* out);
  /// Never declines.
  void (*decode_packed)(packed_tile const& tile, u32 count, float* out);
  /// Appends the bins that are not zero, and zeroes them.
  void (*drain_bins)(std::span<u32> bins, std::vector<bin_count>& out);
  survey_partial (*survey)(segment const& work, elements a, elements b);
  ties_partial (*count_ties)(float const* differences, u32 count, u32 threshold);
  bool (*sketch)(segment const& work, elements a, double* buckets, sketch_partial& result);
  /// Never declines, up to a tile. `out` has `bracket_slack` more than `room`, and means nothing if more are kept.
  brackets_partial (*keep_bracketed)(elements a, u32 count, bracket_set const& ranges, float* out, u32 room);
  /// Of finite values, which it spoils: that of a rank, and the next one unless it is the last.
  std::array<float, 2> (*select_neighbours)(std::span<float> values, std::size_t rank);
  /// Of up to `sort_limit` values.
  bool (*small_quartiles)(elements a, u32 count, quartile_partial& result);
  /// Gives the F32 values that round to the output's `type`. `out` has room for a whole tile.
  bool (*combine)(combine_tile const& tile, elements const* inputs, u32 count, dtype type, float* out);
  void (*multiply)(matrix_view left, matrix_view right, float* out, bool adds, float* aligned_scratch);

  /// Whether the kernels take it only once it is decoded, which is exact.
  [[nodiscard]] bool needs_decoding(operand const& source) const {
    return source.blocked || (source.block_bytes <= 2 && !reads(source.type));
  }
  // These never decline.
  elements decode(operand const& source, u8 const* data, u32 count, float* out) const;
  loss_partial convert(segment const& work, elements a, elements b, u8* out) const;
};

/// Best first.
std::vector<vector_kernels> supported_vector_kernels();
/// For decoding and converting, which give the same bits on all of them.
vector_kernels const& best_vector_kernels();

}  // namespace gpudiff::kernels
