#pragma once

#include "core/dtype.hpp"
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
  sort,         ///< a -> out: its bit patterns, ascending as unsigned numbers
  transform,    ///< a or a, b -> out, loss_partial
};
constexpr u32 kernel_count = 6;

enum class transform_op : u8 {
  cast,      ///< a
  subtract,  ///< b - a, in F32 unless the output is F64
  add,       ///< a + scale x b, likewise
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

  [[nodiscard]] constexpr dtype decoded_type() const { return blocked ? dtype::f32 : type; }
  [[nodiscard]] constexpr u32 decoded_width() const { return blocked ? 4 : block_bytes; }
  [[nodiscard]] constexpr u32 bytes(u32 count) const { return (count + block_values - 1) / block_values * block_bytes; }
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
  u32 count = 0;
  operand a{};
  operand b{};
  operand out{};
  tolerance allowed{};
  digit_query digits{};
  double scale = 1;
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
};

struct sigmoid_partial {
  i64 sum;  ///< in units of 2^-25
  u64 nan;
};

struct loss_partial {
  u64 overflowed, underflowed;
};

/// A range of the batch's `bins`.
struct bins_partial {
  u32 begin, end;
};

union partial {
  moments_partial moments;
  pair_partial pair;
  sigmoid_partial sigmoid;
  loss_partial loss;
  bins_partial bins;
};

struct bin_count {
  u32 bin;  ///< table x 65,536 + digit
  u64 count;
};

}  // namespace gpudiff::kernels
