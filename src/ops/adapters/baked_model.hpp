#pragma once

#include <deque>

#include "adapters/bake.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff {

/// None if the input is no adapter. Its warnings go to the context.
std::optional<adapters::adapter> adapter_in(op_context& context, model const& input);

/// Throws unless weights can be computed from it.
void require_usable(op_context& context, adapters::adapter const& updates, std::string const& path);

struct baked_tensor {
  /// Null for one that the adapter adds.
  tensor const* original;
  /// `original` itself where the adapter leaves it alone.
  tensor const* result;
  /// What the updates were added to, if there are any: the original, or the adapter's replacement of it.
  tensor const* start = nullptr;
};

/// A base with an adapter in it, computed as it is read. The inputs must outlive it.
class baked_model {
 public:
  /// Throws for an adapter that is not understood, and guards against modules that the base lacks.
  baked_model(op_context& context, model const& base, std::string const& path, adapters::adapter updates,
              double strength);
  baked_model(baked_model const&) = delete;
  baked_model& operator=(baked_model const&) = delete;
  ~baked_model() = default;

  /// In natural order.
  [[nodiscard]] std::vector<baked_tensor> const& tensors() const { return tensors_; }
  [[nodiscard]] std::vector<std::string> const& skipped() const { return placed_.missing; }
  /// Another view of an updated tensor, whose factors are let go with it.
  [[nodiscard]] tensor fresh_view_of(baked_tensor const& entry) const;

 private:
  void take_replacements(op_context& context, model const& base, std::string const& path);

  kernels::backend const& host_;
  adapters::adapter updates_;
  double strength_;
  /// The base, with the adapter's whole tensors.
  checkpoint start_;
  adapters::placed_adapter placed_;
  std::deque<tensor> views_;
  std::vector<baked_tensor> tensors_;
};

}  // namespace gpudiff
