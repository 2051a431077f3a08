#include "models/pairing_rules.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/views.hpp"

namespace gpudiff {
namespace {

struct gguf_place {
  std::string name;
  std::optional<std::uint64_t> expert;
};

class converter {
 public:
  converter(pairing& result, value const& tables, object const& metadata, bool gguf_is_a, bool a_keeps_its_order)
      : result_{result},
        tables_{tables},
        metadata_{metadata},
        name_{metadata["general.architecture"].text()},
        rules_{tables["architectures"][name_]},
        gguf_is_a_{gguf_is_a},
        a_keeps_its_order_{a_keeps_its_order},
        originals_{result.only_in(!gguf_is_a)},
        converted_{result.only_in(gguf_is_a)} {}

  void run() {
    if (originals_.empty() || converted_.empty()) return;
    if (rules_.is_null()) return warn_unknown();
    for (tensor const* entry : originals_) add_source(*entry);
    for (tensor const* target : converted_) {
      if (auto const found = sources_.find(target->name); found == sources_.end()) {
        pair_gate_and_up(*target);
      } else if (found->second.begin()->first) {
        pair_stack(experts_for(target->name), *target);
      } else {
        pair_one(*found->second.begin()->second, *target);
      }
    }
    mark_fused_as_used();
    std::vector<std::string> const expected = tables_["on_one_side"].texts();
    for (std::vector<tensor const*>* side : {&originals_, &converted_}) {
      std::erase_if(*side, [&](tensor const* entry) {
        bool const is_expected = !used_.contains(entry) && any_glob_matches(expected, entry->name);
        if (is_expected) result_.note("expected_on_one_side", entry->name);
        return is_expected || used_.contains(entry);
      });
    }
  }

 private:
  using tensor_list = std::vector<tensor const*>;

  void add_source(tensor const& entry) {
    std::string const name = plain_name(entry.name);
    bool const is_fused = is_fused_experts(entry);
    if (auto const place = place_of(is_fused && !name.ends_with(".weight") ? name + ".weight" : name))
      sources_[place->name].emplace(place->expert, &entry);
    if (!is_fused) return;
    tensor_list pieces;
    for (expert_matrix& matrix : split_experts(entry)) {
      auto const place = place_of(matrix.separate_name);
      if (!place) continue;
      pieces.push_back(result_.keep(std::move(matrix.view)));
      sources_[place->name].emplace(place->expert, pieces.back());
    }
    if (!pieces.empty()) pieces_.emplace_back(&entry, std::move(pieces));
  }

  void mark_fused_as_used() {
    for (auto const& [fused, pieces] : pieces_) {
      if (!std::ranges::all_of(pieces, [&](tensor const* piece) { return used_.contains(piece); })) continue;
      used_.insert(fused);
      result_.note("fused_experts", fused->name);
    }
  }

  void warn_unknown() {
    std::vector<std::string> const known = vector_from(tables_["architectures"].members(), &member::key);
    result_.notices.push_back(
        {{},
         formatted("the GGUF's architecture '{}' is unknown, so its names were not translated; known are {}", name_,
                   join(known, ", "))});
  }

  [[nodiscard]] std::optional<gguf_place> place_of(std::string const& name) const {
    std::vector<std::string> parts = split(name, '.');
    std::string const suffix = "." + parts.back();
    parts.pop_back();
    std::vector<std::string> numbers;
    for (std::string& part : parts) {
      if (part.size() < 10 && is_number(part)) numbers.push_back(std::exchange(part, std::string(1, '#')));
    }
    std::string const key = join(parts, ".");
    for (value const& table : rules_["names"].items()) {
      std::string const* const pattern = tables_["names"][table.text()][key].if_text();
      if (pattern == nullptr) continue;
      return gguf_place{replace_all(*pattern, "#", numbers.empty() ? "" : numbers[0]) + suffix,
                        numbers.size() > 1 ? std::optional<std::uint64_t>{std::stoull(numbers[1])} : std::nullopt};
    }
    return std::nullopt;
  }

  [[nodiscard]] std::uint64_t heads_of(std::string const& gguf_name) const {
    std::uint64_t const heads = metadata_[name_ + ".attention.head_count"].if_count().value_or(0);
    return contains(gguf_name, ".attn_k.") ? metadata_[name_ + ".attention.head_count_kv"].if_count().value_or(heads)
                                           : heads;
  }

  tensor const* rearranged(tensor const* before, tensor view, char const* rule) {
    result_.note(rule, before->name);
    tensor const* const kept = result_.keep(std::move(view));
    result_.unarranged[kept] = before;
    return kept;
  }

  /// A packed original stays as it is, for the kernels to decode, and the GGUF's tensor is moved back instead.
  void pair_one(tensor const& original, tensor const& target) {
    tensor const* view = &original;
    tensor const* other = &target;
    bool const back = a_keeps_its_order_ ? !gguf_is_a_ : original.is_packed();
    if (rules_["rope_permuted"].is_true() && any_glob_matches({"*.attn_q.*", "*.attn_k.*"}, target.name)) {
      tensor const*& moved = back ? other : view;
      if (splits_into_heads(*moved, heads_of(target.name))) {
        moved = rearranged(moved, rope_permuted(*moved, heads_of(target.name), back), "rope_permutation");
      } else if (result_.notices.empty()) {
        result_.notices.push_back(
            {{},
             formatted("the GGUF's head count is missing or does not fit '{}', so its rows were not permuted",
                       original.name)});
      }
    } else if (original.dims.size() == 2 && (is_rearrangeable(original) || original.is_packed()) &&
               any_glob_matches(rules_["transposed"].texts(), original.name)) {
      tensor const*& moved = back && is_rearrangeable(target) && target.dims.size() == 2 ? other : view;
      moved = rearranged(moved, transposed(*moved), "transposition");
    } else if (is_float(original.type) && any_glob_matches(rules_["plus_one"].texts(), original.name)) {
      result_.note("norm_plus_one", original.name);
      bool const subtracts = back && is_float(target.type) && is_rearrangeable(target);
      (subtracts ? other : view) = result_.keep(subtracts ? plus_one(target, true) : plus_one(original));
    }
    // ggml drops leading dimensions of one.
    tensor squeezed = *view;
    while (squeezed.dims.size() > target.dims.size() && squeezed.dims[0] == 1)
      squeezed.dims.erase(squeezed.dims.begin());
    if (squeezed.dims != view->dims && back && squeezed.dims == other->dims) {
      other = result_.keep(piece_of(*other, view->dims, 0));
    } else if (squeezed.dims != view->dims) {
      view = result_.keep(squeezed);
    }
    result_.note("gguf_names", original.name + " = " + target.name);
    result_.add(other, view, gguf_is_a_);
    used_.insert({&original, &target});
  }

  /// In order. Empty if one is missing in between.
  [[nodiscard]] tensor_list experts_for(std::string const& gguf_name) const {
    tensor_list experts;
    auto const found = sources_.find(gguf_name);
    if (found == sources_.end()) return {};
    for (auto const& [number, expert] : found->second) {
      if (number != experts.size()) return {};
      experts.push_back(expert);
    }
    return experts;
  }

  /// The converter can fuse separate experts too: each one's gate, then its up.
  void pair_gate_and_up(tensor const& target) {
    if (!contains(target.name, ".ffn_gate_up_exps.")) return;
    tensor_list const gates = experts_for(replace_all(target.name, "_gate_up_", "_gate_"));
    tensor_list const ups = experts_for(replace_all(target.name, "_gate_up_", "_up_"));
    if (gates.size() != ups.size()) return;
    tensor_list both;
    for (std::size_t i = 0; i < gates.size(); ++i) both.insert(both.end(), {gates[i], ups[i]});
    pair_stack(both, target);
  }

  void pair_stack(tensor_list const& experts, tensor const& target) {
    std::size_t const first = result_.pairs.size();
    if (!pair_with_stack(result_, experts, target, gguf_is_a_)) return;
    result_.note("stacked_experts", target.name);
    for (std::size_t i = first; i < result_.pairs.size(); ++i)
      result_.note("gguf_names", experts[i - first]->name + " = " + target.name);
    used_.insert(&target);
    used_.insert(experts.begin(), experts.end());
  }

  pairing& result_;
  value const& tables_;
  object const& metadata_;
  std::string name_;
  value const& rules_;
  bool gguf_is_a_;
  bool a_keeps_its_order_;
  std::vector<tensor const*>& originals_;
  std::vector<tensor const*>& converted_;
  /// By GGUF name, then by expert.
  std::map<std::string, std::map<std::optional<std::uint64_t>, tensor const*>> sources_;
  /// Each tensor of fused experts, with its matrices.
  std::vector<std::pair<tensor const*, tensor_list>> pieces_;
  std::set<tensor const*> used_;
};

}  // namespace

void pair_with_gguf(pairing& result, object const& gguf_metadata, bool gguf_is_a, bool a_keeps_its_order) {
  converter{result, names_table()["gguf"], gguf_metadata, gguf_is_a, a_keeps_its_order}.run();
}

}  // namespace gpudiff
