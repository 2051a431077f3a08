#include "align/to_gguf.hpp"

#include <algorithm>
#include <utility>

#include "align/conventions.hpp"
#include "align/views.hpp"
#include "core/contains.hpp"
#include "core/json_read.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

constexpr std::string_view conversions_text =
#include "embedded/gguf.inc"
    ;

struct gguf_place {
  std::string name;
  std::optional<std::uint64_t> expert;
};

class converter {
 public:
  converter(alignment& result, value const& tables, object const& metadata, bool gguf_is_a)
      : result_{result},
        tables_{tables},
        metadata_{metadata},
        name_{metadata["general.architecture"].text()},
        rules_{tables["architectures"][name_]},
        gguf_is_a_{gguf_is_a},
        originals_{gguf_is_a ? result.names.only_in_b : result.names.only_in_a},
        converted_{gguf_is_a ? result.names.only_in_a : result.names.only_in_b} {}

  void run() {
    if (originals_.empty() || converted_.empty()) return;
    if (rules_.is_null()) return warn_unknown();
    std::map<std::string, std::map<std::optional<std::uint64_t>, tensor const*>> sources;
    for (tensor const* entry : originals_) {
      if (auto const place = place_of(plain_name(entry->name))) sources[place->name].emplace(place->expert, entry);
    }
    for (tensor const* target : converted_) {
      auto const found = sources.find(target->name);
      if (found == sources.end()) continue;
      found->second.begin()->first ? pair_experts(found->second, *target)
                                   : pair_one(*found->second.begin()->second, *target);
    }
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
  void warn_unknown() {
    std::vector<std::string> known;
    for (member const& entry : tables_["architectures"].members()) known.push_back(entry.key);
    result_.warnings.push_back(
        formatted("the GGUF's architecture '{}' is unknown, so its names were not translated; known are {}", name_,
                  join(known, ", ")));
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

  void pair_one(tensor const& original, tensor const& target) {
    tensor const* view = &original;
    if (rules_["rope_permuted"].is_true() && any_glob_matches({"*.attn_q.*", "*.attn_k.*"}, target.name)) {
      if (splits_into_heads(original, heads_of(target.name))) {
        view = rearranged(view, rope_permuted(original, heads_of(target.name)), "rope_permutation");
      } else if (result_.warnings.empty()) {
        result_.warnings.push_back(formatted(
            "the GGUF's head count is missing or does not fit '{}', so its rows were not permuted", original.name));
      }
    } else if (original.dims.size() == 2 && is_rearrangeable(original) &&
               any_glob_matches(rules_["transposed"].texts(), original.name)) {
      view = rearranged(view, transposed(original), "transposition");
    } else if (is_float(original.type) && any_glob_matches(rules_["plus_one"].texts(), original.name)) {
      result_.note("norm_plus_one", original.name);
      view = result_.keep(plus_one(original));
    }
    // ggml drops leading dimensions of one.
    tensor squeezed = *view;
    while (squeezed.dims.size() > target.dims.size() && squeezed.dims[0] == 1)
      squeezed.dims.erase(squeezed.dims.begin());
    add_pair(squeezed.dims != view->dims ? result_.keep(squeezed) : view, &target);
    used_.insert({&original, &target});
  }

  /// Pairs go by A's names: one for the stack if that is the GGUF, else one for each expert.
  void pair_experts(std::map<std::optional<std::uint64_t>, tensor const*> const& experts, tensor const& target) {
    std::vector<tensor> parts;
    for (auto const& [number, expert] : experts) {
      if (number != parts.size() ||
          (!parts.empty() && (expert->type != parts[0].type || expert->dims != parts[0].dims)))
        return;
      parts.push_back(*expert);
    }
    if (parts[0].count() == 0) return;
    tensor whole = stacked(parts);
    result_.note("stacked_experts", target.name);
    used_.insert(&target);
    for (auto const& [number, expert] : experts) used_.insert(expert);
    if (gguf_is_a_ || whole.dims != target.dims) return add_pair(result_.keep(std::move(whole)), &target);
    for (auto const& [number, expert] : experts) {
      add_pair(expert, result_.keep({{target.name, target.type, expert->dims},
                                     target.where.after(target.bytes() / parts.size() * number.value_or(0))}));
    }
  }

  void add_pair(tensor const* original, tensor const* target) {
    result_.note("gguf_names", original->name + " = " + target->name);
    result_.names.pairs.push_back(gguf_is_a_ ? tensor_pair{target, original} : tensor_pair{original, target});
  }

  alignment& result_;
  value const& tables_;
  object const& metadata_;
  std::string name_;
  value const& rules_;
  bool gguf_is_a_;
  std::vector<tensor const*>& originals_;
  std::vector<tensor const*>& converted_;
  std::set<tensor const*> used_;
};

}  // namespace

void pair_with_gguf(alignment& result, object const& gguf_metadata, bool gguf_is_a) {
  static value const tables = parse_relaxed_json(std::string{conversions_text});
  converter{result, tables, gguf_metadata, gguf_is_a}.run();
}

}  // namespace gpudiff
