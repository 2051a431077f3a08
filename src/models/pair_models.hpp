#pragma once

#include "models/model.hpp"
#include "models/pairing.hpp"

namespace gpudiff {

/// How far to go beyond equal names. Each takes in those before it.
enum class pairing_depth {
  equal_names,
  spellings,  ///< wrappers, and other spellings of a name
  ties,       ///< a head of B with the embedding that A uses as one
  values,     ///< what a config's loader or a converter to GGUF does, fused experts, a component, a head of A
};

struct pairing_options {
  pairing_depth depth;
  /// For B's names, before anything else.
  std::vector<rename_rule> renames{};
  /// Where a conversion has moved values, it is B's that are moved to match, if they can be.
  bool a_keeps_its_order = false;
};

/// Pairs the selected tensors: by equal names, and then by each rule in turn on what is left. Nothing is paired on its
/// shape alone. Short of `values`, a model needs no `index`.
pairing pair_models(model const& a, model const& b, pairing_options const& options);

}  // namespace gpudiff
