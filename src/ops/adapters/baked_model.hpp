#pragma once

#include <deque>

#include "adapters/bake.hpp"
#include "adapters/live_placement.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff {

/// None if the input is no adapter. Its warnings go to the context.
std::optional<adapters::adapter> adapter_in(op_context& context, model const& input);

/// Throws unless weights can be computed from it.
void require_usable(op_context& context, adapters::adapter const& updates, std::string const& path);

/// The tokenizer beside an adapter that has rows of its own for tokens, which it may have added. Else empty.
std::vector<side_file> tokenizer_of_adapter(op_context& context, model const& input, adapters::adapter const& updates);

struct baked_tensor {
  /// Null for one that the adapter adds or unties.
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
  /// Another view of an updated tensor, whose factors are let go with it unless other tensors share them.
  [[nodiscard]] tensor fresh_view_of(baked_tensor const& entry) const;

 private:
  void fill_ties();
  /// The places in `start_` of the tensor of that name and, with `shared`, of those tied to it. Empty if there is none.
  [[nodiscard]] std::vector<std::size_t> places_of(std::string const& name, bool shared) const;
  void take_replacements(op_context& context, model const& base, std::string const& path);
  void take_trained_tokens();
  void place_modules(op_context& context, model const& base, std::string const& path);
  void share_tied_updates();
  /// The results of updates to live tensors that are stored in another form, by their stored names.
  std::map<std::string, tensor> bake_converted();
  void keep_ties_if_equal(engine& runner);

  kernels::backend const& host_;
  adapters::adapter updates_;
  double strength_;
  /// The base, with a tensor for each name that a tie fills, and with the adapter's whole tensors and rows.
  checkpoint start_;
  std::vector<std::string> filled_;
  std::optional<live_model> live_;
  adapters::live_placement by_live_names_;
  adapters::placed_adapter placed_;
  std::deque<tensor> views_;
  std::vector<baked_tensor> tensors_;
};

}  // namespace gpudiff
