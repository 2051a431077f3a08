#pragma once

#include "core/dtype.hpp"
#include "core/memory_view.hpp"
#include "kernels/common/portable.hpp"

// The plain data that describes work to a backend and carries its results. It is copied to and from the device as is.
namespace gpudiff::kernels {

/// Sums are taken over tiles of this many elements and folded in order, so no result depends on threads or batches.
constexpr u32 tile_elements = 1 << 16;
/// The most elements that the sort kernel takes.
constexpr u32 sort_limit = 4096;
constexpr u32 digit_bits = 16;
constexpr u32 table_bins = 1 << digit_bits;
/// Three quartiles, each between two ranks.
constexpr u32 max_prefixes = 6;
/// Operands start at multiples of this, and are padded to one.
constexpr u32 operand_alignment = 64;

enum class kernel : u8 {
  moments,      ///< a -> moments_partial
  pair_sums,    ///< a, b -> pair_partial
  sigmoid_sum,  ///< a -> sigmoid_partial
  histogram,    ///< a -> counts of one digit of its bit patterns
  sort,         ///< a -> out: its bit patterns, ascending as unsigned numbers, quartile_partial
  transform,    ///< a or a, b -> out, loss_partial
  survey,       ///< a, b -> survey_partial, or ties_partial if the filter goes by magnitude
  combine,      ///< the inputs that the combine_tile at a lists -> out, combine_partial
  row_pieces,   ///< a, b -> out: a piece_sums for each piece of a row that the tile touches
  rows,         ///< a, b -> out: a row_sums for each row that the tile touches, peak_partial
  sketch,       ///< a -> out: `sketch_buckets` sums in F64, sketch_partial
  brackets,     ///< a -> out: the F32 values that lie within any of three ranges, in no order, brackets_partial
};
constexpr u32 kernel_count = 12;

constexpr bool has_output(kernel kind) {
  return kind == kernel::sort || kind == kernel::transform || kind >= kernel::combine;
}
/// Its output is figures, and its size is counted in F32 words.
constexpr bool outputs_sums(kernel kind) { return kind >= kernel::row_pieces; }

enum class transform_op : u8 {
  cast,      ///< a
  subtract,  ///< b - a, in F32 unless the output is F64
  add,       ///< a + scale x b, likewise
};

/// But for the first, an operand is a `resident_tile`, and its elements are where the caller has them on the GPU.
enum class residence : u8 {
  in_batch,
  aligned,  ///< in a row, from a multiple of 16 bytes
  scattered,
};

/// Elements in a batch's buffer. Kernels see a block type as the F32 values that it decodes to.
struct operand {
  u32 offset = 0;
  dtype type = dtype::f32;
  bool blocked = false;
  u16 block_values = 1;  ///< for a block type, a multiple of eight
  u16 block_bytes = 4;
  /// It starts with a `packed_tile`, which says the rest. Such an operand is also `blocked`.
  bool packed = false;
  residence resident = residence::in_batch;

  [[nodiscard]] constexpr dtype decoded_type() const { return blocked ? dtype::f32 : type; }
  [[nodiscard]] constexpr u32 decoded_width() const { return blocked ? 4 : block_bytes; }
  [[nodiscard]] constexpr u32 bytes(u32 count) const { return (count + block_values - 1) / block_values * block_bytes; }
  bool operator==(operand const&) const = default;
};

/// A batch holds only the axes that the view has.
struct resident_tile {
  /// Where the tile starts among the view's row-major bytes.
  u64 first_byte;
  memory_view view;
};

/// Counts the digit `(pattern >> shift) & 0xFFFF`. With prefixes there is a table of bins for each, and a pattern
/// counts only in the table whose prefix equals all of its bits above the digit.
struct digit_query {
  u32 shift = 0;
  u32 prefix_count = 0;
  u64 prefixes[max_prefixes] = {};

  [[nodiscard]] constexpr u32 tables() const { return prefix_count == 0 ? 1 : prefix_count; }
  bool operator==(digit_query const&) const = default;
};

struct tolerance {
  double absolute = 0;
  double relative = 0;

  bool operator==(tolerance const&) const = default;
};

enum class thinning : u8 { none, by_magnitude, at_random };

/// Which of a tile's differences from a base count.
struct delta_filter {
  thinning kind = thinning::none;
  /// The F32 bits of the magnitude at the cut, or the share that is kept in units of 2^-31.
  u32 threshold = 0;
  /// Magnitudes at the cut are kept before this index.
  u32 ties_end = 0;
  u32 keys[2] = {};

  bool operator==(delta_filter const&) const = default;
};

/// Each row is cut into pieces of this many values, from its start. The last may be short.
constexpr u32 piece_values = 32;

/// With d = b - a, over the positions of a piece where both are finite. They are taken and summed in F32, so backends
/// agree within 1e-6.
struct piece_sums {
  float dd = 0, aa = 0, bb = 0;
  float largest_a = 0, largest_b = 0;  ///< magnitudes
  /// How many values are further apart than `absolute` plus `relative` times the piece's largest, of the segment's
  /// tolerance. Those within two such steps of the largest, which a quantizer may clamp, are left out. Zero without a
  /// `relative`. A piece that a tile or strip cuts is counted part by part.
  float strays = 0;
};

/// The number of the piece that holds a position of a tensor.
constexpr u64 piece_at(u64 position, u64 row_length) {
  return position / row_length * ((row_length + piece_values - 1) / piece_values) +
         position % row_length / piece_values;
}

/// With d = b - a, over the positions of a row where both are finite.
struct row_sums {
  double dd, aa, bb;
  /// One if a value is past the segment's tolerance, and one if a value is not finite. Else zero.
  u32 has_changed, has_non_finite;
};

constexpr u32 sketch_buckets = 1024;

/// Three ranges of values. Each starts at one `coarse_key`, and ends before another.
struct bracket_set {
  std::int16_t low[3] = {}, end[3] = {};

  bool operator==(bracket_set const&) const = default;
};

/// How many values of a tile the brackets kernel has room for. A vector kernel may write `bracket_slack` more.
constexpr u32 bracket_room(u32 count) { return count / 3 + 256; }
constexpr u32 bracket_slack = 16;

/// Quartile q lies between the ranks at 2q and 2q + 1.
constexpr u64 quartile_rank(u64 count, u32 place) { return ((count - 1) * (place / 2 + 1) + 3 * (place % 2)) / 4; }

/// One kernel applied to one tile.
struct segment {
  kernel kind = kernel::moments;
  transform_op op = transform_op::cast;
  /// A histogram may run over several segments and batches. Its counts arrive with any of those segments, at the
  /// latest with the one that ends the run.
  bool ends_run = true;
  /// Runs that interleave differ in this.
  u8 run = 0;
  /// Moments need only give counts, extremes and the mean square. A backend may then take a shorter way.
  bool sizes_only = false;
  /// Of a sort, only the values at the quartiles' ranks are needed. A backend may then give those in its place.
  bool quartiles_only = false;
  /// The histogram is of b - a in F32.
  bool of_difference = false;
  u32 count = 0;
  /// Where the tile starts in its tensor, and how long that tensor's rows are.
  u64 first_element = 0;
  u64 row_length = 0;
  operand a{};
  operand b{};
  operand out{};
  tolerance allowed{};
  digit_query digits{};
  double scale = 1;
  delta_filter filter{};
  bracket_set brackets{};

  /// The elements of `out` for a tile from `first` with `size` values.
  [[nodiscard]] constexpr u32 output_count(u64 first, u32 size) const {
    if (!outputs_sums(kind)) return size;
    if (kind == kernel::brackets) return bracket_room(size) + bracket_slack;
    if (kind == kernel::sketch) return sketch_buckets * sizeof(double) / sizeof(float);
    if (kind == kernel::rows)
      return static_cast<u32>(((first + size - 1) / row_length + 1 - first / row_length) * sizeof(row_sums) /
                              sizeof(float));
    return static_cast<u32>((piece_at(first + size - 1, row_length) + 1 - piece_at(first, row_length)) *
                            sizeof(piece_sums) / sizeof(float));
  }
  [[nodiscard]] constexpr u32 output_count() const { return output_count(first_element, count); }
  bool operator==(segment const&) const = default;
};

struct moments_partial {
  u32 finite, nan, inf, zeros;
  double min, max;
  /// Near the mean, so that the sums do not cancel when the mean is far from zero.
  double pivot;
  /// A power of two that keeps the fourth powers of F64 values in range.
  double scale;
  /// Of ((x - pivot) * scale)^(k + 1) over the finite values.
  double sums[4];
};

/// With d = b - a, over the positions where both are finite.
struct pair_partial {
  u64 changed, non_finite;
  double max_abs, sum_abs, sum_dd, sum_aa, sum_bb, sum_ab;
  /// What `changed` would be without a tolerance, and how many of those are not finite.
  u64 unequal, unequal_non_finite;
};

/// Of all the rows of a tile.
struct rows_partial {
  /// The largest finite |b - a|, and the first position that has it. Both are zero if nothing differs.
  double peak;
  u32 peak_position;
  /// As in `pair_partial`.
  u32 changed;
  u64 non_finite;

  bool operator==(rows_partial const&) const = default;
};

/// The sums are of the finite values.
struct sketch_partial {
  double sum, squares;
  u64 non_finite;
};

/// It means nothing for a tile with a NaN.
struct brackets_partial {
  /// How many values are less than each range's low end.
  u32 below[3];
  /// How many lie in a range. If that is more than there is room for, the output means nothing.
  u32 kept;
};

struct quartile_partial {
  /// If so, all values are finite and there is no output.
  bool is_given;
  /// At each `quartile_rank`.
  float values[max_prefixes];
};

struct sigmoid_partial {
  i64 sum;  ///< in units of 2^-25
  u64 nan;
};

struct loss_partial {
  u64 overflowed, underflowed;
};

struct combine_partial {
  loss_partial loss;
  /// One more than the number of the last input with a NaN, or with an infinity that others lack. Zero if none has.
  u32 spoiled_by;
};

/// Without a filter the sums of a x a, b x b and a x b. With a random one, those of |b - a| and of what it keeps.
/// They go into outputs, so they have the same bits on every backend.
struct survey_partial {
  double sums[3];
};

constexpr u32 tie_span = 2048;
/// How many magnitudes are at the filter's cut, in each `tie_span` elements.
struct ties_partial {
  u16 counts[tile_elements / tie_span];
};

/// A range of the batch's `bins`.
struct bins_partial {
  u32 begin, end;
};

union partial {
  moments_partial moments;
  pair_partial pair;
  rows_partial rows;
  sketch_partial sketch;
  brackets_partial brackets;
  quartile_partial quartiles;
  sigmoid_partial sigmoid;
  loss_partial loss;
  bins_partial bins;
  combine_partial combine;
  survey_partial survey;
  ties_partial ties;
};

struct bin_count {
  u32 bin;  ///< table x 65,536 + digit
  u64 count;
};

}  // namespace gpudiff::kernels
