#pragma once

#include "adapters/adapter.hpp"
#include "adapters/matrix.hpp"

namespace gpudiff::adapters {

/// The factors of a plain LoRA as it stores them, unscaled, with any core multiplied into `down`.
low_rank load_factors(kernels::backend const& host, module_update const& module);

/// A module's scaled product, before any DoRA, in the base's orientation. It holds the factors, and makes rows on
/// demand.
class update {
 public:
  update(kernels::backend const& host, module_update const& module, double strength);

  /// Null unless it is a plain product.
  [[nodiscard]] low_rank const* factors() const { return kind_ == update_kind::lora ? &first_ : nullptr; }
  void add_rows(kernels::matrix_unit& unit, std::size_t first, std::size_t count, float* out) const;

 private:
  update_kind kind_;
  low_rank first_;
  low_rank second_;
  /// Of a Kronecker product. A plain difference is one with a single number on the left.
  matrix outer_;
  matrix inner_;
};

}  // namespace gpudiff::adapters
