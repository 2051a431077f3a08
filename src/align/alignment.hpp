#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "align/pairing.hpp"

namespace gpudiff {

struct rule_use {
  std::size_t tensors = 0;
  std::string example;
};

/// A pairing that went beyond equal names. It owns the views that its pairs refer to.
struct alignment {
  pairing names;
  std::map<std::string, rule_use> rules{};
  std::vector<std::string> warnings{};
  std::deque<tensor> views{};
  /// For a view with rows permuted or transposed, the tensor before that.
  std::map<tensor const*, tensor const*> unarranged{};

  /// Where one input is a component of the other, what the whole model puts before its names.
  std::string component_prefix{};

  tensor const* keep(tensor view) { return &views.emplace_back(std::move(view)); }
  void note(std::string const& rule, std::string const& example);
};

struct aligned_side {
  checkpoint const& index;
  std::span<tensor const* const> tensors;
  /// For `a`: where a conversion has moved values, it is b's that are moved to match, if they can be.
  bool keeps_its_order = false;
};

enum class alignment_depth {
  none,
  names,   ///< wrapper prefixes, other spellings and a tied head
  values,  ///< also fused experts, a component, and what converting to GGUF does
};

/// Equal names always win, and nothing is paired on its shape alone.
alignment align(aligned_side const& a, aligned_side const& b, alignment_depth depth);

}  // namespace gpudiff
