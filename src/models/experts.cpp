#include "models/pairing_rules.hpp"

#include <algorithm>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/views.hpp"

namespace gpudiff {
namespace {

std::string_view without_weight(std::string_view name) {
  return name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name;
}

bool holds_gate_and_up(tensor const& entry) { return without_weight(entry.name).ends_with("gate_up_proj"); }

void pair_fused_side(pairing& result, bool fused_is_a) {
  std::vector<tensor const*>& fused_side = result.only_in(fused_is_a);
  std::vector<tensor const*>& other_side = result.only_in(!fused_is_a);
  if (std::ranges::none_of(fused_side, [](tensor const* t) { return is_fused_experts(*t); })) return;
  std::multimap<std::string, tensor const*> others;
  for (tensor const* entry : other_side) others.emplace(moe_name(*entry), entry);
  std::set<tensor const*> used;
  auto const find = [&](std::string const& name) {
    return others.count(name) == 1 && !used.contains(others.find(name)->second) ? others.find(name)->second : nullptr;
  };
  for (tensor const* entry : fused_side) {
    std::vector<tensor const*> matches;
    if (tensor const* const router = contains(moe_name(*entry), "mlp.gate.") ? find(moe_name(*entry)) : nullptr) {
      matches = {router};
      result.add(entry, router, fused_is_a);
    } else if (is_fused_experts(*entry)) {
      for (expert_matrix const& matrix : split_experts(*entry)) {
        tensor const* const match = find(matrix.separate_name);
        matches.push_back(match != nullptr && match->dims == matrix.view.dims ? match : nullptr);
      }
      if (contains(matches, nullptr) || !pair_with_stack(result, matches, *entry, fused_is_a)) continue;
    } else {
      continue;
    }
    result.note("fused_experts", entry->name + " = " + matches[0]->name + (matches.size() > 1 ? ", ..." : ""));
    used.insert(entry);
    used.insert(matches.begin(), matches.end());
  }
  for (auto* side : {&fused_side, &other_side}) std::erase_if(*side, [&](tensor const* t) { return used.contains(t); });
}

}  // namespace

std::string moe_name(tensor const& entry) {
  std::string name = replace_all(plain_name(entry.name), "block_sparse_moe.", "mlp.");
  if (!contains(name, "experts.")) return name;
  for (auto const& [from, to] : names_table()["experts"].members()) name = replace_all(name, from, to.text());
  return name;
}

bool is_fused_experts(tensor const& entry) {
  constexpr std::uint64_t most_experts = 1 << 16;
  std::string_view const name = without_weight(entry.name);
  return entry.dims.size() == 3 && entry.count() != 0 && entry.dims[0] <= most_experts &&
         entry.dims[2] % traits_of(entry.type).block_values == 0 &&
         (name.ends_with("experts.down_proj") || (name.ends_with("experts.gate_up_proj") && entry.dims[1] % 2 == 0));
}

std::vector<expert_matrix> split_experts(tensor const& fused) {
  std::string const plain{without_weight(moe_name(fused))};
  std::string const stem = plain.substr(0, plain.rfind('.'));
  std::vector<std::string> const roles =
      holds_gate_and_up(fused) ? std::vector<std::string>{"gate", "up"} : std::vector<std::string>{"down"};
  std::vector<expert_matrix> matrices;
  for (std::uint64_t expert = 0; expert < fused.dims[0]; ++expert) {
    for (std::string const& role : roles) {
      tensor view = piece_of(fused, {fused.dims[1] / roles.size(), fused.dims[2]}, matrices.size());
      view.name += formatted("[{},{}]", expert, role);
      matrices.push_back({formatted("{}.{}.{}_proj.weight", stem, expert, role), std::move(view)});
    }
  }
  return matrices;
}

bool pair_with_stack(pairing& result, std::span<tensor const* const> matrices, tensor const& stack, bool stack_is_a) {
  auto const all = [&](auto const& holds) { return std::ranges::all_of(matrices, holds); };
  if (matrices.empty() || matrices[0]->count() == 0) return false;
  shape const& dims = matrices[0]->dims;
  if (!all([&](tensor const* t) { return t->dims == dims; })) return false;
  bool const joins = all([&](tensor const* t) { return t->type == matrices[0]->type && !t->packed_as; });
  bool const fits = stack.dims.size() == dims.size() + 1 && !dims.empty() &&
                    stack.count() == matrices.size() * matrices[0]->count() &&
                    matrices[0]->count() % traits_of(stack.type).block_values == 0 &&
                    std::equal(dims.begin() + 1, dims.end(), stack.dims.begin() + 2) && stack.dims[1] % dims[0] == 0;
  if (joins && (stack_is_a || !fits)) {
    tensor whole = stacked(matrices);
    if (fits) whole.dims = stack.dims;
    result.add(&stack, result.keep(std::move(whole)), stack_is_a);
    return true;
  }
  for (std::size_t i = 0; fits && i < matrices.size(); ++i) {
    tensor piece = piece_of(stack, dims, i);
    if (stack_is_a) piece.name += formatted("[{}]", i);
    result.add(result.keep(std::move(piece)), matrices[i], stack_is_a);
  }
  return fits;
}

void pair_fused_experts(pairing& result) {
  pair_fused_side(result, /*fused_is_a=*/true);
  pair_fused_side(result, /*fused_is_a=*/false);
}

}  // namespace gpudiff
