#include "models/pairing_rules.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/parts.hpp"
#include "models/views.hpp"

namespace gpudiff {
namespace {

value const& fusions_table() { return names_table()["fusions"]; }

/// A tensor or a part of one, and what transformers would call it.
struct translated {
  std::string name;
  tensor view;
};

bool is_megatrons(std::string const& name) { return contains(name, ".linear_qkv.") || contains(name, ".linear_fc1."); }

bool is_fused(std::string const& name) {
  return is_megatrons(name) || contains(name, "qkv_proj.") || contains(name, "gate_up_proj.") ||
         name.ends_with(".w13_weight");
}

/// Along the first axis. `insert` puts a number in a name.
template <typename Insert>
std::vector<translated> unstacked(translated const& stack, Insert const& insert) {
  constexpr std::uint64_t most = 1 << 16;
  std::vector<translated> pieces;
  if (stack.view.dims.size() < 2 || stack.view.dims[0] > most ||
      stack.view.dims.back() % traits_of(stack.view.type).block_values != 0)
    return pieces;
  for (std::uint64_t i = 0; i < stack.view.dims[0]; ++i) {
    pieces.push_back({insert(i), piece_of(stack.view, {stack.view.dims.begin() + 1, stack.view.dims.end()}, i)});
    pieces.back().view.name += formatted("[{}]", i);
  }
  return pieces;
}

class fusion_pairing {
 public:
  fusion_pairing(pairing& result, bool fused_is_a, checkpoint const& fused, checkpoint const& separate)
      : result_{result},
        fused_is_a_{fused_is_a},
        fused_{fused},
        heads_{separate},
        is_megatron_{std::ranges::any_of(result.only_in(fused_is_a), is_megatrons, &tensor::name)} {
    for (tensor const* entry : result.only_in(!fused_is_a)) others_.emplace(moe_name(*entry), entry);
  }

  void run() {
    for (tensor const* entry : result_.only_in(fused_is_a_)) {
      if (result_.unloadable.contains(entry) || !entry->is_understood()) continue;
      translated const whole = translate(*entry);
      if (is_megatron_ && contains(entry->name, "._extra_state")) {
        result_.note("ignored_by_loader", entry->name);
        used_.insert(entry);
      } else if (!pair_all(*entry, {whole})) {
        pair_all(*entry, layers_or_experts_of(whole));
      }
    }
    for (bool const is_a : {true, false})
      std::erase_if(result_.only_in(is_a), [&](tensor const* entry) { return used_.contains(entry); });
  }

 private:
  /// The shapes of a layer's two stacks show whether they hold inputs by outputs.
  [[nodiscard]] bool is_stack_transposed(std::string const& name) const {
    std::string const module = name.substr(0, name.rfind('.'));
    tensor const* const first = fused_.find(module + ".w13_weight");
    tensor const* const second = fused_.find(module + ".w2_weight");
    return first != nullptr && second != nullptr && first->dims.size() == 3 && second->dims.size() == 3 &&
           first->dims[2] == 2 * second->dims[1] && first->dims[1] == second->dims[2];
  }

  [[nodiscard]] translated translate(tensor const& entry) const {
    translated found{moe_name(entry), entry};
    for (auto const& [from, to] : fusions_table()["megatron"].members()) {
      if (is_megatron_) found.name = replace_all(found.name, from, to.text());
    }
    std::size_t const leaf = found.name.rfind('.') + 1;
    std::string const& stack = fusions_table()["stacks"][std::string_view{found.name}.substr(leaf)].text();
    if (stack.empty()) return found;
    found.name = found.name.substr(0, leaf) + stack;
    if (is_stack_transposed(entry.name) && traits_of(entry.type).block_values == 1 && entry.count() != 0)
      found.view = transposed(entry, 1, 2);
    return found;
  }

  /// Megatron's distributed checkpoints stack all layers, and vLLM all experts.
  [[nodiscard]] std::vector<translated> layers_or_experts_of(translated const& stack) const {
    std::size_t const leaf = stack.name.rfind('.') + 1;
    constexpr std::string_view layers = "layers.";
    if (stack.name.substr(0, leaf).ends_with("experts.") && stack.view.name.ends_with("_weight"))
      return unstacked(stack, [&](std::uint64_t i) {
        return formatted("{}{}.{}.weight", stack.name.substr(0, leaf), i, stack.name.substr(leaf));
      });
    if (!is_megatron_ || !stack.name.starts_with(layers) || is_number(stack.name.substr(layers.size(), 1))) return {};
    return unstacked(
        stack, [&](std::uint64_t i) { return formatted("{}{}.{}", layers, i, stack.name.substr(layers.size())); });
  }

  [[nodiscard]] tensor const* partner(std::string const& name) const {
    auto const found = others_.find(name);
    return others_.count(name) == 1 && !used_.contains(found->second) ? found->second : nullptr;
  }

  /// As Megatron's own arguments say, or else the other side's config. 0 if neither does.
  std::uint64_t groups_of(tensor const& keys) {
    for (auto const& [name, number] : fused_.trainer_numbers) {
      if (name == "args.query_groups" && number >= 1 && number <= UINT32_MAX) return static_cast<std::uint64_t>(number);
    }
    tensor_parts const parts = heads_.parts_of(keys);
    return parts.kind == part_kind::head ? parts.count : 0;
  }

  /// Adds to `pairs` the parts of a fused matrix or bias, each with its partner. False if they do not fit.
  bool split_rows(translated const& whole, std::vector<std::pair<tensor, tensor const*>>& pairs) {
    std::vector<std::string> name = split(whole.name, '.');
    value const& rule = fusions_table()["modules"][name.size() < 2 ? "" : name[name.size() - 2]];
    std::vector<tensor const*> parts;
    std::uint64_t rows = 0;
    shape const& dims = whole.view.dims;
    for (value const& part : rule["parts"].items()) {
      name[name.size() - 2] = part.text();
      tensor const* const found = partner(join(name, "."));
      // Without a gate, linear_fc1 is the up projection alone.
      if (found == nullptr && part.text() == "gate_proj") continue;
      if (found == nullptr || dims.empty() || found->dims.size() != dims.size() ||
          !std::equal(dims.begin() + 1, dims.end(), found->dims.begin() + 1))
        return false;
      parts.push_back(found);
      rows += found->dims[0];
    }
    if (parts.empty() || rows != dims[0] || whole.view.count() == 0) return false;
    std::uint64_t const groups = rule["by_groups"].is_true() ? groups_of(*parts.at(1)) : 1;
    if (groups == 0)
      result_.notices.push_back({{},
                                 "linear_qkv cannot be split, since neither Megatron's args nor a config.json gives "
                                 "its number of query groups"});
    auto const divides = [&](tensor const* part) { return part->dims[0] % groups == 0 && part->count() != 0; };
    if (groups == 0 || !std::ranges::all_of(parts, divides) || is_blocked(whole.view.type)) return false;
    tensor in_groups = whole.view;
    in_groups.dims = {groups, whole.view.count() / groups};
    for (std::uint64_t start = 0; tensor const* part : parts) {
      std::uint64_t const size = part->count() / groups;
      tensor view = groups == 1 ? tensor{in_groups, in_groups.where.after(bytes_of(in_groups.type, start))}
                                : slice_of(in_groups, 1, start, size);
      view.dims = part->dims;
      pairs.emplace_back(std::move(view), part);
      start += size;
    }
    return true;
  }

  /// Pairs all of a stored tensor's pieces, or none.
  bool pair_all(tensor const& stored, std::vector<translated> const& pieces) {
    std::vector<std::pair<tensor, tensor const*>> pairs;
    for (translated const& piece : pieces) {
      if (tensor const* const same = partner(piece.name)) {
        pairs.emplace_back(piece.view, same);
      } else if (!split_rows(piece, pairs)) {
        return false;
      }
    }
    for (auto& [view, other] : pairs) {
      if (fused_is_a_ && pairs.size() > 1) view.name = other->name;
      result_.add(result_.keep(std::move(view)), other, fused_is_a_);
      result_.note(pairs.size() > 1 ? "fused_weights" : "framework_names", stored.name + " = " + other->name);
      used_.insert({&stored, other});
    }
    return !pairs.empty();
  }

  pairing& result_;
  bool fused_is_a_;
  checkpoint const& fused_;
  part_finder heads_;
  bool is_megatron_;
  std::multimap<std::string, tensor const*> others_;
  std::set<tensor const*> used_;
};

}  // namespace

void pair_fusions(pairing& result, checkpoint const& a, checkpoint const& b, bool may_split_a) {
  for (bool const fused_is_a : {true, false}) {
    if (fused_is_a && !may_split_a) continue;
    if (!result.only_in(!fused_is_a).empty() &&
        std::ranges::any_of(result.only_in(fused_is_a), is_fused, &tensor::name))
      fusion_pairing{result, fused_is_a, fused_is_a ? a : b, fused_is_a ? b : a}.run();
  }
}

}  // namespace gpudiff
