#include "align/alignment.hpp"

#include <algorithm>
#include <utility>

#include "align/component.hpp"
#include "align/conventions.hpp"
#include "align/experts.hpp"
#include "align/to_gguf.hpp"
#include "core/text.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

using tensor_list = std::vector<tensor const*>;

void note_spellings(alignment& result, tensor_pair const& pair) {
  std::string a = pair.a->name;
  std::string b = pair.b->name;
  std::string const example = a + " = " + b;
  for (auto const& [rule, respelled] :
       {std::pair{"adapter_name", &without_adapter_name}, std::pair{"parametrization", &without_parametrization}}) {
    std::string const old_a = std::exchange(a, respelled(a));
    std::string const old_b = std::exchange(b, respelled(b));
    if ((a == old_a) != (b == old_b) || (a == b && old_a != old_b)) result.note(rule, example);
  }
  std::size_t const cut_a = a.rfind('.') + 1;
  std::size_t const cut_b = b.rfind('.') + 1;
  if (a.substr(0, cut_a) != b.substr(0, cut_b)) result.note("wrapper_prefix", example);
  if (a.substr(cut_a) != b.substr(cut_b)) result.note("gamma_beta", example);
}

void pair_plain_names(alignment& result) {
  tensor_list& a = result.names.only_in_a;
  tensor_list& b = result.names.only_in_b;
  for (name_match const& match : match_plain_names(names_of(a), names_of(b))) {
    result.names.pairs.push_back({std::exchange(a[match.a], nullptr), std::exchange(b[match.b], nullptr)});
    note_spellings(result, result.names.pairs.back());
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

void drop_lone_activation_scales(alignment& result) {
  for (tensor_list* side : {&result.names.only_in_a, &result.names.only_in_b}) {
    std::erase_if(*side, [&](tensor const* entry) {
      if (!is_activation_scale(entry->name)) return false;
      result.note("activation_scale", entry->name);
      return true;
    });
  }
}

/// Where both sides are packed alike nothing is noted, so that a quantized model and its copy are identical.
void note_packings(alignment& result) {
  for (tensor_pair const& pair : result.names.pairs) {
    if (pair.a->is_packed() == pair.b->is_packed() && pair.same_type()) continue;
    tensor const* const packed = pair.b->is_packed() ? pair.b : pair.a;
    if (!packed->is_packed()) continue;
    result.note(packed->type_name().starts_with("F8_") ? "fp8_scale" : "dequantized",
                join(packed->packed_as->parts, " x "));
  }
}

}  // namespace

void alignment::note(std::string const& rule, std::string const& example) {
  if (rule_use& use = rules[rule]; use.tensors++ == 0) use.example = example;
}

alignment align(aligned_side const& a, aligned_side const& b, alignment_depth depth) {
  alignment result;
  result.names = pair_by_name(a.tensors, b.tensors);
  if (depth == alignment_depth::none) return result;
  bool const a_is_gguf = a.index.format == file_format::gguf;
  if (depth == alignment_depth::values && a_is_gguf != (b.index.format == file_format::gguf))
    pair_with_gguf(result, (a_is_gguf ? a : b).index.metadata, a_is_gguf, a.keeps_its_order);
  pair_plain_names(result);
  if (depth == alignment_depth::values) {
    drop_lone_activation_scales(result);
    pair_fused_experts(result);
    if (result.names.pairs.empty()) pair_component(result, a.index, b.index);
  }
  // A's head would put B's embedding in a second pair, which only a comparison of values can use.
  if (depth == alignment_depth::values) pair_tied_head(result, /*head_is_in_a=*/true);
  pair_tied_head(result, /*head_is_in_a=*/false);
  if (depth == alignment_depth::values) note_packings(result);
  if (result.rules.empty()) return result;
  std::stable_sort(result.names.pairs.begin(), result.names.pairs.end(),
                   [](tensor_pair const& x, tensor_pair const& y) { return natural_less(x.a->name, y.a->name); });
  return result;
}

}  // namespace gpudiff
