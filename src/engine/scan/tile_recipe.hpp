#pragma once

#include <span>
#include <vector>

#include "engine/plan.hpp"
#include "kernels/backend.hpp"

namespace gpudiff {

/// A segment of a batch whose result a request is waiting for.
struct segment_use {
  std::uint32_t segment;
  std::uint32_t request;
  std::uint32_t input;  ///< the request's own number for it
  /// A histogram that another request wants stands in for this one's sigmoid sum.
  bool gives_sigmoid_sum = false;
};

/// The kernels that each tile of an item needs. One that several requests ask for runs once.
class tile_recipe {
 public:
  /// Replaces the recipe, and keeps its memory.
  void prepare(scan_plan const& plan, std::size_t item);

  [[nodiscard]] std::span<kernels::segment const> kernels() const { return segments_; }
  /// Whether the host looks at this input's bytes.
  [[nodiscard]] bool needs_bytes(std::size_t place) const { return needs_bytes_[place]; }
  [[nodiscard]] std::size_t histogram_tables() const { return histogram_tables_; }
  /// How many tensors this one of `kernels` reads.
  [[nodiscard]] std::size_t operands_of(std::size_t number) const;
  /// Besides the operands.
  [[nodiscard]] std::size_t input_bytes() const { return input_bytes_; }
  [[nodiscard]] std::size_t output_bytes(std::uint32_t count) const;

  /// Adds one tile's segments to the batch that holds its operands, and their uses to `uses`, by request.
  void apply(kernels::batch& batch, std::span<kernels::operand const> operands, std::uint64_t tile, std::uint32_t count,
             bool ends_range, std::vector<segment_use>& uses) const;

 private:
  struct operand_places {
    std::uint32_t a, b;
    /// Of a kernel whose settings differ from tile to tile. It serves no other.
    std::optional<request> asked{};
  };

  void add_request(request const& asked, std::uint32_t number);
  /// Returns its index in `segments_`.
  std::uint32_t find_or_add(kernels::segment work, operand_places places);

  std::vector<kernels::segment> segments_;
  std::vector<operand_places> places_;  ///< parallel to `segments_`
  std::vector<segment_use> uses_;
  std::vector<bool> needs_bytes_;
  std::vector<bool> is_counted_;  ///< for each input, whether a histogram has all of its values
  std::size_t input_bytes_ = 0;
  std::size_t histogram_tables_ = 0;
  std::uint8_t histogram_runs_ = 0;
};

}  // namespace gpudiff
