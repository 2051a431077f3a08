#pragma once

#include <span>
#include "formats/checkpoint.hpp"
#include "models/loaders/loader.hpp"

namespace gpudiff {

/// The stored tensors of one conversion: for each of its rule's sources, those that match it, in natural order.
using conversion_inputs = std::vector<std::vector<tensor const*>>;

/// The live tensors that the loader makes of them, as views, one for each of the place's names. `counterparts` are
/// those tensors in another model, or null: they stand in for the live model where a step asks it for a shape. Empty if
/// the shapes or dtypes do not fit, or the step is one that only one model's own code describes.
std::vector<tensor> convert_as_loader(conversion_inputs const& inputs, live_place const& place,
                                      typed_config const& config, std::span<tensor const* const> counterparts);

/// The other way: `live` has new values, in F32, for what `convert_as_loader` gave. Returns them in the shapes and
/// under the names of the `inputs`.
std::vector<tensor> convert_back(conversion_inputs const& inputs, live_place const& place, typed_config const& config,
                                 std::vector<tensor> live);

/// Where the rule only stacks experts, and perhaps joins each one's matrices: all of those, in the stack's order.
std::vector<tensor const*> matrices_in_stack(conversion_inputs const& inputs, loading_rule const& rule);

}  // namespace gpudiff
