#pragma once

#include <span>
#include <vector>

#include "engine/plan.hpp"

namespace gpudiff {

/// Where a measure finds its part of a tile.
struct measure_use {
  measure* owner;
  /// The places of its inputs among the item's, as a range of `tile_uses::places`.
  std::uint32_t first_place;
  std::uint32_t inputs;
  /// Among the tile's segments and host kernels.
  std::optional<std::uint32_t> segment{}, host_kernel{};
};

/// The part of a recipe that is still needed once a tile is in its batch.
struct tile_uses {
  /// A function, with the place of its input.
  using host_step = std::pair<hash128 (*)(byte_view), std::uint32_t>;

  std::vector<measure_use> measures;
  std::vector<std::uint32_t> places;
  std::vector<host_step> host_kernels;

  [[nodiscard]] std::span<std::uint32_t const> places_of(measure_use const& use) const {
    return std::span{places}.subspan(use.first_place, use.inputs);
  }
};

/// The work that each tile of an item needs. What several measures ask for is in it once.
class tile_recipe {
 public:
  struct kernel_step {
    kernels::segment settings;
    std::uint32_t a, b;
    /// The first to ask for it, in `tile_uses::measures`.
    std::uint32_t use;
    bool varies;
  };

  /// Replaces the recipe, and keeps its memory.
  void prepare(scan_item const& item);

  [[nodiscard]] std::span<kernel_step const> kernels() const { return kernels_; }
  [[nodiscard]] tile_uses const& uses() const { return uses_; }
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
  tile_uses uses_;
  std::vector<bool> needs_bytes_;
  std::size_t input_bytes_ = 0;
  std::size_t histogram_tables_ = 0;
};

}  // namespace gpudiff
