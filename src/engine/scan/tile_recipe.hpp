#pragma once

#include <span>
#include <vector>

#include "engine/plan.hpp"

namespace gpudiff {

/// Where a measure finds its part of a tile.
struct measure_use {
  measure* owner;
  /// The places of its inputs among the item's, as a range of `tile_recipe::places`.
  std::uint32_t first_place;
  std::uint32_t inputs;
  /// Among the tile's segments and host kernels.
  std::optional<std::uint32_t> segment{}, host_kernel{};
};

/// The work that each tile of an item needs. What several measures ask for is in it once.
class tile_recipe {
 public:
  struct kernel_step {
    kernels::segment settings;
    std::uint32_t a, b;
    /// The first to ask for it, in `uses`.
    std::uint32_t use;
    bool varies;
  };
  using host_step = std::pair<hash128 (*)(byte_view), std::uint32_t>;

  /// Replaces the recipe, and keeps its memory.
  void prepare(scan_item const& item);
  /// Copies only what is needed once a tile is in its batch: `uses`, `places` and `host_kernels`.
  void copy_uses_from(tile_recipe const& other) {
    uses_ = other.uses_;
    places_ = other.places_;
    host_kernels_ = other.host_kernels_;
  }

  [[nodiscard]] std::span<kernel_step const> kernels() const { return kernels_; }
  /// Each function, with the place of its input.
  [[nodiscard]] std::span<host_step const> host_kernels() const { return host_kernels_; }
  [[nodiscard]] std::span<measure_use const> uses() const { return uses_; }
  [[nodiscard]] std::span<std::uint32_t const> places(measure_use const& use) const {
    return std::span{places_}.subspan(use.first_place, use.inputs);
  }
  /// Whether the host looks at this input's bytes.
  [[nodiscard]] bool needs_bytes(std::size_t place) const { return needs_bytes_[place]; }
  [[nodiscard]] std::size_t histogram_tables() const { return histogram_tables_; }
  /// Besides the operands.
  [[nodiscard]] std::size_t input_bytes() const { return input_bytes_; }
  [[nodiscard]] std::size_t output_bytes(std::uint64_t first, std::uint32_t count) const;

  /// Adds one tile's segments to the batch that holds its operands.
  void apply(kernels::batch& batch, std::span<kernels::operand const> operands, std::uint64_t first,
             std::uint32_t count, bool ends_range) const;

 private:
  /// Returns the kernel's place in `kernels`, if it is there or `may_add`.
  std::optional<std::uint32_t> share_kernel(kernels::segment settings, std::uint32_t use, bool varies, bool may_add);

  std::vector<kernel_step> kernels_;
  std::vector<host_step> host_kernels_;
  std::vector<measure_use> uses_;
  std::vector<std::uint32_t> places_;
  std::vector<bool> needs_bytes_;
  std::size_t input_bytes_ = 0;
  std::size_t histogram_tables_ = 0;
};

}  // namespace gpudiff
