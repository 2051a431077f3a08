#include "align/alignment.hpp"

#include <algorithm>
#include <utility>

#include "align/conventions.hpp"
#include "align/to_gguf.hpp"
#include "align/views.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

using tensor_list = std::vector<tensor const*>;

void pair_plain_names(alignment& result) {
  tensor_list& a = result.names.only_in_a;
  tensor_list& b = result.names.only_in_b;
  for (name_match const& match : match_plain_names(names_of(a), names_of(b))) {
    tensor_pair const pair{std::exchange(a[match.a], nullptr), std::exchange(b[match.b], nullptr)};
    std::size_t const cut_a = pair.a->name.rfind('.') + 1;
    std::size_t const cut_b = pair.b->name.rfind('.') + 1;
    std::string const example = pair.a->name + " = " + pair.b->name;
    if (pair.a->name.substr(0, cut_a) != pair.b->name.substr(0, cut_b)) result.note("wrapper_prefix", example);
    if (pair.a->name.substr(cut_a) != pair.b->name.substr(cut_b)) result.note("gamma_beta", example);
    result.names.pairs.push_back(pair);
  }
  std::erase(a, nullptr);
  std::erase(b, nullptr);
}

/// A model without a head of its own uses its embedding as one.
void pair_tied_head(alignment& result, bool head_is_in_a) {
  tensor_list& lone = head_is_in_a ? result.names.only_in_a : result.names.only_in_b;
  tensor_list const& others = head_is_in_a ? result.names.only_in_b : result.names.only_in_a;
  auto const is_head = [](tensor const* t) {
    return plain_name(t->name) == "lm_head.weight" || t->name == "output.weight";
  };
  auto const head = std::find_if(lone.begin(), lone.end(), is_head);
  if (head == lone.end() || std::any_of(others.begin(), others.end(), is_head)) return;
  for (tensor_pair const& pair : result.names.pairs) {
    tensor const* const embedding = head_is_in_a ? pair.b : pair.a;
    if (embedding->dims != (*head)->dims ||
        !any_glob_matches(
            {"*embed_tokens.weight", "*wte.weight", "token_embd.weight", "*word_embeddings.weight", "shared.weight"},
            embedding->name))
      continue;
    result.note("tied_lm_head", (*head)->name + " = " + embedding->name);
    tensor stand_in = *embedding;
    stand_in.name = (*head)->name;
    result.names.pairs.push_back(head_is_in_a ? tensor_pair{*head, embedding}
                                              : tensor_pair{result.keep(std::move(stand_in)), *head});
    lone.erase(head);
    return;
  }
}

tensor const* scale_of(checkpoint const& index, tensor const& weight) {
  if (!is_float(weight.type) || traits_of(weight.type).block_bytes != 1 || !weight.name.ends_with("weight"))
    return nullptr;
  std::string const module = weight.name.substr(0, weight.name.rfind("weight"));
  for (char const* suffix : {"weight_scale", "scale_weight", "weight_scale_inv"}) {  // The last multiplies too.
    if (tensor const* const scale = index.find(module + suffix); scale != nullptr && scales(*scale, weight))
      return scale;
  }
  return nullptr;
}

/// Replaces FP8 weights by their products with their scales. Where both sides have a scale, the two compare as they
/// are.
tensor_list with_scales_applied(alignment& result, aligned_side const& side, checkpoint const& other) {
  tensor_list tensors;
  std::set<tensor const*> used;
  for (tensor const* entry : side.tensors) {
    tensor const* const scale = scale_of(side.index, *entry);
    bool const applies = scale != nullptr && other.find(scale->name) == nullptr;
    tensors.push_back(applies ? result.keep(times_scale(*entry, *scale)) : entry);
    if (applies && used.insert(scale).second) result.note("fp8_scale", entry->name + " x " + scale->name);
  }
  std::erase_if(tensors, [&](tensor const* entry) { return used.contains(entry); });
  return tensors;
}

}  // namespace

void alignment::note(std::string const& rule, std::string const& example) {
  if (rule_use& use = rules[rule]; use.tensors++ == 0) use.example = example;
}

alignment align(aligned_side const& a, aligned_side const& b, alignment_depth depth) {
  alignment result;
  if (depth == alignment_depth::values) {
    tensor_list const scaled_a = with_scales_applied(result, a, b.index);
    result.names = pair_by_name(scaled_a, with_scales_applied(result, b, a.index));
    bool const a_is_gguf = a.index.format == file_format::gguf;
    if (a_is_gguf != (b.index.format == file_format::gguf))
      pair_with_gguf(result, (a_is_gguf ? a : b).index.metadata, a_is_gguf);
  } else {
    result.names = pair_by_name(a.tensors, b.tensors);
  }
  if (depth == alignment_depth::none) return result;
  pair_plain_names(result);
  // A's head would put B's embedding in a second pair, which only a comparison of values can use.
  if (depth == alignment_depth::values) pair_tied_head(result, /*head_is_in_a=*/true);
  pair_tied_head(result, /*head_is_in_a=*/false);
  if (result.rules.empty()) return result;
  std::stable_sort(result.names.pairs.begin(), result.names.pairs.end(),
                   [](tensor_pair const& x, tensor_pair const& y) { return natural_less(x.a->name, y.a->name); });
  return result;
}

}  // namespace gpudiff
