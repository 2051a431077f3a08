#pragma once

#include <vector>

#include "core/bytes.hpp"
#include "rules/figures.hpp"

namespace gpudiff::audit {

/// Makes a checkpoint's sketch: a fixed sample of each matrix, summed with fixed signs into buckets.
/// The sample depends on the matrices' order and sizes, not on their names.
/// Stored histories hold sketches, so it must never change.
class sketcher {
 public:
  /// The sample of one tensor: a value from each of equal stretches.
  class sample {
   public:
    sample(tensor_figures const& t, std::uint64_t ordinal, std::uint64_t size);

    /// Different tiles may come on different threads at once.
    void take(std::uint64_t tile, std::uint32_t count, byte_view bytes);
    void add_to(std::vector<double>& sketch) const;

   private:
    dtype type_;
    std::uint64_t seed_;
    std::vector<double> values_;
    std::uint64_t stride_;
  };

  sketcher() = default;
  explicit sketcher(std::vector<tensor_figures> const& tensors);

  /// Null for a tensor that has no part in the sketch.
  [[nodiscard]] sample* sample_of(std::size_t position);
  /// Empty without a matrix.
  [[nodiscard]] std::vector<double> finish() const;

 private:
  std::vector<std::size_t> positions_;
  std::vector<sample> samples_;
};

}  // namespace gpudiff::audit
