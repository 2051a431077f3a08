#pragma once

#include <deque>
#include <map>
#include <set>

#include "models/rename.hpp"

namespace gpudiff {

enum class paired_by : std::uint8_t {
  name,
  content,
  inference,  ///< a vector by its content, or any tensor by the rest of its layer
};

struct tensor_pair {
  tensor const* a;
  tensor const* b;
  /// A buffer that the loaders drop, so that no difference in it counts.
  bool is_ignored = false;
  paired_by basis = paired_by::name;

  [[nodiscard]] bool is_understood() const { return a->is_understood() && b->is_understood(); }
  [[nodiscard]] bool is_comparable() const { return is_decodable(a->type) && is_decodable(b->type) && is_understood(); }
  [[nodiscard]] bool same_shape() const { return a->dims == b->dims; }
  [[nodiscard]] bool same_type() const {
    return a->packed_as || b->packed_as ? a->type_name() == b->type_name() : a->type == b->type;
  }
};

struct rule_use {
  std::size_t tensors = 0;
  std::string example;
};

/// The starts of names that were paired by content, with # for a number.
struct implied_rename {
  std::string a, b;
  std::size_t tensors;
};

/// A tensor that its own side's loader does not load.
struct unloaded_tensor {
  tensor const* entry;
  bool is_in_a;
  /// The class that would load the model.
  std::string loader;
};

/// Which tensors of two models belong together. Each list is in natural order. It owns the views that they refer to.
struct pairing {
  std::vector<tensor_pair> pairs;
  std::vector<tensor const*> only_in_a;
  std::vector<tensor const*> only_in_b;
  /// On one side alone, and dropped by the loader. They are in no other list.
  std::vector<unloaded_tensor> ignored;
  /// Under a name where the loader does not look, so that it fills their place at random. They may be paired.
  std::vector<unloaded_tensor> missed;
  /// The rules that went beyond equal names.
  std::map<std::string, rule_use> rules;
  std::vector<notice> notices;
  renamed_tensors renamed_b;
  std::deque<tensor> views;
  /// For a view with rows permuted or transposed, the tensor before that.
  std::map<tensor const*, tensor const*> unarranged;
  /// Where one input is a component of the other, what the whole model puts before its names.
  std::string component_prefix;
  /// Unpaired under a name that its own side's loader does not load. No other name may make up for that.
  std::set<tensor const*> unloadable;
  /// For A and for B, the embedding that also serves as its head while the other side has unpaired tensors.
  std::array<tensor const*, 2> tied_embeddings{};
  std::vector<implied_rename> implied_renames;
  /// For each pair by content that crosses layers or roles, its name in A and the reason.
  std::vector<std::pair<std::string, std::string>> crossings;

  /// Puts the pairs and the unpaired in natural order.
  void sort();
  std::vector<tensor const*>& only_in(bool a) { return a ? only_in_a : only_in_b; }
  void add(tensor const* ours, tensor const* theirs, bool ours_is_a) {
    pairs.push_back(ours_is_a ? tensor_pair{ours, theirs} : tensor_pair{theirs, ours});
  }
  tensor const* keep(tensor view) { return &views.emplace_back(std::move(view)); }
  void note(std::string const& rule, std::string const& example) {
    if (rule_use& use = rules[rule]; use.tensors++ == 0) use.example = example;
  }
};

}  // namespace gpudiff
