#include "audit/rules/across_tensors.hpp"

#include <algorithm>
#include <array>

#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

/// The down factor's word, and the up factor's.
constexpr std::array<std::pair<char const*, char const*>, 7> factor_words{
    {{".lora_down.", ".lora_up."},
     {".lora_A.", ".lora_B."},
     {"lora.down.", "lora.up."},
     {".lora_linear_layer.down.", ".lora_linear_layer.up."},
     {".lora_embedding_A", ".lora_embedding_B"},
     {".hada_w1_b", ".hada_w1_a"},
     {".hada_w2_b", ".hada_w2_a"}}};

struct factor {
  bool is_up;
  std::string partner;
};

std::optional<factor> as_factor(std::string const& name) {
  if (name.ends_with(".bias") || (!contains(name, "lora") && !contains(name, "hada"))) return std::nullopt;
  for (auto const& [down, up] : factor_words) {
    if (contains(name, down)) return factor{false, replace_all(name, down, up)};
    if (contains(name, up)) return factor{true, replace_all(name, up, down)};
  }
  return std::nullopt;
}

std::optional<std::string> flaw_of(checkpoint_figures const& current, tensor_figures const& own, factor const& role) {
  tensor_figures const* const partner = find_figures(&current, role.partner);
  if (partner == nullptr) return formatted("its other half, {}, is missing", role.partner);
  if (own.dims.size() < 2 && own.count() != 0)
    return formatted("it was saved flat, as {}, as when sharded weights are not gathered", shape_text(own.dims));
  if (!role.is_up || own.dims.size() < 2 || partner->dims.size() < 2) return std::nullopt;
  if (own.count() != own.dims[0] * own.dims[1]) return std::nullopt;  // The factors of many experts, stacked.
  // With a core between them, LoHa's up factor leads with the rank.
  bool const fits =
      own.dims[1] == partner->dims[0] || (contains(own.name, ".hada_") && own.dims[0] == partner->dims[0]);
  if (fits) return std::nullopt;
  return formatted("its rank is {}, and that of {} is {}", own.dims[1], role.partner, partner->dims[0]);
}

}  // namespace

void check_lora(checkpoint_figures const& current, checkpoint_figures const* baseline, steps const& moves,
                std::vector<finding>& out) {
  std::vector<std::string> idle;
  std::size_t learning = 0;
  for (std::size_t i = 0; i < current.tensors.size(); ++i) {
    tensor_figures const& own = current.tensors[i];
    std::optional<factor> const role = as_factor(own.name);
    if (!role) continue;
    auto const is_reported = [&](finding const& other) {
      return other.rule == rule::structure && (other.tensor == own.name || other.tensor == role->partner);
    };
    if (auto flaw = flaw_of(current, own, *role); flaw && std::ranges::none_of(out, is_reported))
      out.push_back({rule::structure, own.name, std::move(*flaw)});
    tensor_figures const* const before = find_figures(baseline, own.name);
    if (!role->is_up || before == nullptr || own.count() == 0 || contains(own.name, ".hada_")) continue;
    if (own.zeros == own.count() && before->zeros == before->count()) idle.push_back(own.name);
    learning += (moves[i] ? moves[i]->changed != 0 : own.rms != before->rms) ? 1 : 0;
  }
  if (idle.empty() || learning == 0) return;
  out.push_back({rule::frozen, idle[0],
                 formatted("it is still zero, so its module does nothing; {} zero while {} learning",
                           counted(idle.size(), "up factor") + (idle.size() == 1 ? " is" : " are"),
                           with_commas(learning) + (learning == 1 ? " is" : " are"))});
}

}  // namespace gpudiff::audit
