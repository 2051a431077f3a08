#pragma once

#include <functional>
#include <map>
#include <set>
#include "weights/declaration.hpp"

namespace gpudiff::weights {

/// `a.` for `a.qweight`, and for `a.weight.absmax`.
std::string module_name(std::string const& name);

/// What a model's layouts have made of its tensors so far.
struct decoding {
  checkpoint const& stored;
  std::map<std::string, tensor> weights{};
  /// The stored tensors that are parts of those.
  std::set<std::string> used{};
  /// Why, by module.
  std::map<std::string, std::string> undecoded{};
};

/// Accounts for all else that a quantized model holds among the tensors that `declared` `covers`. What changes a
/// layer's input is folded into its weight. A layer that has any other tensor, or falls under a setting that is not
/// understood, is left undecoded.
void account_for_the_rest(decoding& found, declaration const& declared,
                          std::function<bool(tensor const&)> const& covers);

}  // namespace gpudiff::weights
