#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/common/segment.hpp"
#include "kernels/matrix_unit.hpp"

namespace gpudiff::kernels {

struct combine_rule;
struct combine_term;

/// Buffers of raw tensor bytes with a table of the work to do on them, and afterwards its results.
struct batch {
  std::span<std::byte> input;
  std::span<std::byte> output;
  std::size_t input_used = 0;
  std::size_t output_used = 0;
  std::vector<segment> segments;

  std::vector<partial> partials;  ///< one for each segment
  std::vector<bin_count> bins;    ///< ascending within each segment's range
};

/// How full a batch should get. This is tuning and changes no result.
struct batch_limits {
  std::size_t input_bytes;
  std::size_t output_bytes;
  std::size_t segments;
  std::size_t histogram_tables;  ///< summed over the batch's runs; at least `max_prefixes`
};

/// One thread's queue into a backend: while one slot is computed on, the thread fills the next.
class lane {
 public:
  virtual ~lane() = default;

  [[nodiscard]] virtual std::size_t slots() const = 0;
  [[nodiscard]] virtual batch_limits limits() const = 0;
  /// The GPU whose memory its kernels can read in place.
  [[nodiscard]] virtual int card() const { return memory_view::on_host; }

  /// Lends an idle slot's batch, emptied, with buffers of at least the limits and at least the sizes given.
  virtual batch& acquire(std::size_t slot, std::size_t input_bytes, std::size_t output_bytes) = 0;
  /// Starts the slot's work. Its batch must not be touched until `receive`.
  virtual void submit(std::size_t slot) = 0;
  /// Waits for the slot's results and output, which stay valid until it is acquired again.
  virtual batch const& receive(std::size_t slot) = 0;
};

/// For memory that a caller has on a GPU. Thread-safe.
class card_access {
 public:
  virtual ~card_access() = default;

  /// A CUDA stream. The caller makes it wait for the work that writes the memory, as DLPack has it.
  [[nodiscard]] virtual std::uintptr_t stream_handle() const = 0;
  /// Returns once that stream has run all that it was given. Only then may the memory be read.
  virtual void wait_for_caller() = 0;
  /// Copies a view's row-major bytes, from `offset` on.
  virtual void download(memory_view const& view, u64 offset, std::span<std::byte> out) = 0;
};

/// A CPU instruction set or a GPU.
///
/// Counts, extremes, sigmoid sums and output bytes are identical on all backends. Float sums repeat exactly on one
/// backend and agree within 1e-9 across them.
class backend {
 public:
  virtual ~backend() = default;

  /// "cpu" or "cuda:N".
  [[nodiscard]] virtual std::string name() const = 0;
  /// The instruction set or the card.
  [[nodiscard]] virtual std::string description() const = 0;
  /// How many lanes may be open at once.
  [[nodiscard]] virtual unsigned max_lanes() const = 0;
  [[nodiscard]] virtual std::unique_ptr<lane> open_lane() const = 0;
  [[nodiscard]] virtual std::unique_ptr<matrix_unit> open_matrix_unit() const = 0;
  /// Null for a CPU.
  [[nodiscard]] virtual card_access* caller_memory() const { return nullptr; }
};

operand make_operand(dtype type, std::size_t offset);

/// Reserves room for `count` elements at the end of a batch's buffer.
operand add_input(batch& target, dtype type, u32 count);
operand add_output(batch& target, dtype type, u32 count);
/// Reserves room for a `packed_tile` of this size, a multiple of `operand_alignment`.
operand add_packed_input(batch& target, u32 bytes);

/// Writes a `resident_tile`, which takes at most `resident_tile_bytes`.
operand add_resident_input(batch& target, dtype type, memory_view const& view, u64 first_byte);
constexpr std::size_t resident_tile_bytes = sizeof(resident_tile) + operand_alignment;

/// Writes a `combine_tile`, which takes `combine_tile_bytes`.
operand add_combine_tile(batch& target, combine_rule const& rule, std::span<combine_term const> terms);
std::size_t combine_tile_bytes(std::size_t inputs);

/// The bytes that `add_input` or `add_output` takes.
std::size_t padded_bytes(dtype type, u32 count);

/// The type whose bit patterns the histogram and sort kernels see.
inline dtype pattern_type(dtype type) { return is_blocked(type) ? dtype::f32 : type; }

void clear(batch& target);

}  // namespace gpudiff::kernels
