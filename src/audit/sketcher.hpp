#pragma once

#include <vector>

#include "core/bytes.hpp"
#include "engine/measure.hpp"

namespace gpudiff::audit {

/// Makes a checkpoint's sketch: a fixed sample of each matrix, summed with fixed signs into buckets.
/// The sample depends on the matrices' order and sizes, not on their names.
/// Stored histories hold sketches, so it must never change.
class sketcher {
 public:
  /// The sample of one tensor: a value from each of equal stretches.
  class sample final : public measure {
   public:
    sample(tensor const& input, std::uint64_t ordinal, std::uint64_t size);

    [[nodiscard]] tile_request request() const override { return {.needs_bytes = true}; }
    void take(finished_tile const& tile, tile_result& result) override;
    void add_to(std::vector<double>& sketch) const;

   private:
    std::uint64_t seed_;
    std::vector<double> values_;
    std::uint64_t stride_;
  };

  sketcher() = default;
  /// `positions` are those of the matrices among `tensors`.
  sketcher(std::span<tensor const* const> tensors, std::vector<std::size_t> positions);

  /// Null for a tensor that has no part in the sketch.
  [[nodiscard]] sample* sample_of(std::size_t position);
  /// Empty without a matrix.
  [[nodiscard]] std::vector<double> finish() const;

 private:
  std::vector<std::size_t> positions_;
  std::vector<sample> samples_;
};

}  // namespace gpudiff::audit
