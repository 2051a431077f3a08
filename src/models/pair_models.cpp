#include "models/pair_models.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/prefault.hpp"
#include "core/text.hpp"
#include "models/loaders/live_pairing.hpp"
#include "models/names.hpp"
#include "models/pairing_rules.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

using tensor_list = std::vector<tensor const*>;

void pair_equal_names(pairing& result, tensor_list const& a, tensor_list const& b) {
  reserve_filled(result.pairs, std::min(a.size(), b.size()));
  for (std::size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    if (i < a.size() && j < b.size() && a[i]->name == b[j]->name) {
      result.pairs.push_back({a[i++], b[j++]});
    } else if (j == b.size() || (i < a.size() && natural_less(a[i]->name, b[j]->name))) {
      result.only_in_a.push_back(a[i++]);
    } else {
      result.only_in_b.push_back(b[j++]);
    }
  }
}

/// Those whose plain names are equal, and the only one of that form on each side.
void pair_plain_names(pairing& result) {
  if (result.only_in_a.empty() || result.only_in_b.empty()) return;
  std::map<std::string, std::pair<std::vector<tensor const**>, std::vector<tensor const**>>> holders;
  for (tensor const*& entry : result.only_in_a) holders[plain_name(entry->name)].first.push_back(&entry);
  for (tensor const*& entry : result.only_in_b) holders[plain_name(entry->name)].second.push_back(&entry);
  for (auto const& [plain, sides] : holders) {
    if (sides.first.size() != 1 || sides.second.size() != 1) continue;
    result.pairs.push_back({std::exchange(*sides.first[0], nullptr), std::exchange(*sides.second[0], nullptr)});
    note_spellings(result, result.pairs.back());
  }
  std::erase(result.only_in_a, nullptr);
  std::erase(result.only_in_b, nullptr);
}

/// A model without a head of its own uses its embedding as one.
void pair_tied_head(pairing& result, bool head_is_in_a) {
  tensor_list& lone = result.only_in(head_is_in_a);
  auto const head = std::ranges::find_if(lone, is_head, &tensor::name);
  if (head == lone.end() || std::ranges::any_of(result.only_in(!head_is_in_a), is_head, &tensor::name)) return;
  std::vector<std::string> const embeddings = names_table()["tied_embeddings"].texts();
  for (tensor_pair const& pair : result.pairs) {
    tensor const* const embedding = head_is_in_a ? pair.b : pair.a;
    if (embedding->dims == (*head)->dims && any_glob_matches(embeddings, embedding->name))
      return pair_tied(result, **head, *embedding, head_is_in_a);
  }
}

void drop_lone_activation_scales(pairing& result) {
  for (tensor_list* side : {&result.only_in_a, &result.only_in_b}) {
    std::erase_if(*side, [&](tensor const* entry) {
      if (!is_activation_scale(entry->name)) return false;
      result.note("activation_scale", entry->name);
      return true;
    });
  }
}

/// An ONNX graph keeps its shapes, indexes and single numbers as tensors. Against another graph they count.
void drop_graph_constants(pairing& result, checkpoint const& a, checkpoint const& b) {
  if ((a.format == file_format::onnx) == (b.format == file_format::onnx)) return;
  std::erase_if(result.only_in(a.format == file_format::onnx), [&](tensor const* entry) {
    bool const is_constant =
        (entry->count() <= 1 && !entry->name.ends_with("bias") && !entry->name.ends_with("weight")) ||
        entry->type == dtype::i64 || entry->type == dtype::boolean;
    if (is_constant) result.note("graph_constant", entry->name);
    return is_constant;
  });
}

/// An export may store a tied head a second time, under any name.
void note_tied_embeddings(pairing& result, live_pairing const& loaders) {
  for (bool const is_a : {true, false}) {
    auto const name_of_side = [is_a](tensor_pair const& pair) { return (is_a ? pair.a : pair.b)->name; };
    if (result.only_in(!is_a).empty() || std::ranges::any_of(result.pairs, is_head, name_of_side) ||
        std::ranges::any_of(result.only_in(is_a), is_head, &tensor::name) || loaders.has_untied_head(is_a))
      continue;
    auto const embedding = std::ranges::find_if(result.pairs, is_head_or_embedding, name_of_side);
    if (embedding != result.pairs.end()) result.tied_embeddings.at(is_a ? 0 : 1) = is_a ? embedding->a : embedding->b;
  }
}

/// Where both sides are packed alike nothing is noted, so that a quantized model and its copy are identical.
void note_packings(pairing& result) {
  for (tensor_pair const& pair : result.pairs) {
    if (pair.a->is_packed() == pair.b->is_packed() && pair.same_type()) continue;
    tensor const* const packed = pair.b->is_packed() ? pair.b : pair.a;
    if (!packed->is_packed()) continue;
    result.note(packed->type_name().starts_with("F8_") ? "fp8_scale" : "dequantized",
                join(packed->packed_as->parts, " x "));
  }
}

}  // namespace

void pairing::sort() {
  std::ranges::stable_sort(
      pairs, natural_less, [](tensor_pair const& pair) -> auto& { return pair.a->name; });
  for (bool const is_a : {true, false}) std::ranges::stable_sort(only_in(is_a), natural_less, &tensor::name);
}

void note_spellings(pairing& result, tensor_pair const& pair) {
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

void pair_tied(pairing& result, tensor const& lone, tensor const& shared, bool lone_is_a) {
  result.note(is_head(lone.name) ? "tied_lm_head" : "tied_weights", lone.name + " = " + shared.name);
  tensor stand_in = shared;
  stand_in.name = lone.name;
  result.add(&lone, lone_is_a ? &shared : result.keep(std::move(stand_in)), lone_is_a);
  std::erase(result.only_in(lone_is_a), &lone);
}

pairing pair_models(model const& a, model const& b, pairing_options const& options) {
  pairing result;
  result.renamed_b = with_context(b.path, [&] { return rename_tensors(b.tensors, options.renames); });
  pair_equal_names(result, a.tensors, result.renamed_b.tensors);
  auto const pair_gguf_names = [&] {
    bool const a_is_gguf = a.index->format == file_format::gguf;
    if (a_is_gguf != (b.index->format == file_format::gguf))
      pair_with_gguf(result, (a_is_gguf ? a : b).index->metadata, a_is_gguf, options.a_keeps_its_order);
  };
  checkpoint const none;
  live_pairing loaders{
      result, {a.index ? *a.index : none, a.tensors}, {b.index ? *b.index : none, result.renamed_b.tensors}};
  using enum pairing_depth;
  auto const pair_head = [&](bool head_is_in_a) {
    // A delta may store a head as its distance from the embedding, whatever the config says.
    if (!result.only_in(head_is_in_a).empty() && (options.depth != values || !loaders.has_untied_head(!head_is_in_a)))
      pair_tied_head(result, head_is_in_a);
  };
  std::initializer_list<std::pair<pairing_depth, std::function<void()>>> const rules{
      {values, [&] { loaders.find_missed(); }},
      {values, pair_gguf_names},
      {values, [&] { loaders.pair_live_names(); }},
      {spellings, [&] { pair_plain_names(result); }},
      {values, [&] { drop_lone_activation_scales(result); }},
      {values, [&] { loaders.find_unloadable(); }},
      {values, [&] { pair_fusions(result, *a.index, *b.index, !options.a_keeps_its_order); }},
      {values, [&] { pair_fused_experts(result); }},
      {values, [&] { pair_component(result, *a.index, *b.index); }},
      // The next two may put a tensor of B in a second pair, which only a comparison of values can use.
      {values, [&] { loaders.pair_ties(); }},
      {values, [&] { pair_head(/*head_is_in_a=*/true); }},
      {ties, [&] { pair_head(/*head_is_in_a=*/false); }},
      {values, [&] { loaders.set_aside_ignored(); }},
      {values, [&] { drop_graph_constants(result, *a.index, *b.index); }},
      {values, [&] { note_tied_embeddings(result, loaders); }},
      {values, [&] { note_packings(result); }}};
  for (auto const& [depth, rule] : rules) {
    if (depth <= options.depth) rule();
  }
  if (!result.rules.empty()) result.sort();
  return result;
}

}  // namespace gpudiff
