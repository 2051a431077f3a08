#pragma once

#include <any>
#include <array>
#include <optional>
#include <span>

#include "formats/checkpoint.hpp"
#include "kernels/backend.hpp"

namespace gpudiff {

class write_queue;

/// What a measure needs done to each tile. What several measures ask of the same bytes is done once.
struct tile_request {
  /// The settings of a kernel. The engine fills in the position, and the first two inputs as operands.
  std::optional<kernels::segment> kernel{};
  /// Serves in place of `kernel` if another measure asks for it anyway.
  std::optional<kernels::segment> substitute{};
  /// Condenses the first input's bytes on the thread that read them, while they are in its cache.
  hash128 (*host_kernel)(byte_view) = nullptr;
  /// `take` looks at the inputs' bytes, so a packed weight is decoded on the host.
  bool needs_bytes = false;
  /// `adapt` completes the kernel for each tile, with up to `extra_input_bytes` of the batch.
  bool varies = false;
  std::size_t extra_input_bytes = 0;
};

/// A tile whose kernel has run. Its memory lasts until the thread's `writes` are made.
struct finished_tile {
  std::uint64_t first_element;
  std::uint32_t count;
  std::span<byte_view const> inputs;
  /// Null without a kernel.
  kernels::segment const* work;
  byte_view output;
  std::span<kernels::bin_count const> bins;
  write_queue& writes;
};

/// What is kept of a tile until its turn to be folded.
struct tile_result {
  kernels::partial partial{};
  hash128 of_host_kernel{};
  std::any kept{};
};

/// One thing to find out about tensors of equal size, in one read of them. It holds its own options and result, and
/// serves one scan.
class measure {
 public:
  explicit measure(tensor const& first, tensor const* second = nullptr) : inputs_{&first, second} {}
  virtual ~measure() = default;

  [[nodiscard]] virtual std::span<tensor const* const> inputs() const {
    return {inputs_.data(), inputs_[1] != nullptr ? 2U : 1U};
  }
  [[nodiscard]] virtual tile_request request() const = 0;
  /// `operands` has one for each input. Called on many threads at once.
  virtual void adapt(kernels::segment& /*work*/, kernels::batch& /*batch*/,
                     std::span<kernels::operand const> /*operands*/) const {}
  /// Uses or keeps what will be gone by the fold. Called on many threads at once, in no order.
  virtual void take(finished_tile const& /*tile*/, tile_result& /*result*/) {}
  /// Called for one tile at a time, in their order, so that no result depends on threads or batches.
  virtual void fold(tile_result const& /*result*/) {}
  /// After the last tile.
  virtual void finish() {}

 private:
  std::array<tensor const*, 2> inputs_;
};

}  // namespace gpudiff
